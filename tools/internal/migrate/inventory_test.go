package migrate

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

func TestInventory(t *testing.T) {
	s := newSite(t)
	const member = "old_web-1.example-1400000000000-0a1b2c3d"
	s.put("=1+1/offsets/t", "0:40,1:41", "bad/offsets/t/0", "abc", "hollow/ids", "", "moved/offsets/t/0", "10", "old/offsets/t/0", "90")
	s.joinInZooKeeper("old", member)
	s.commit("moved", 0, 70, "")
	s.joinInKafka("new")
	m, err := Open(s.ctx, s.config, Options{})
	testenv.Must(t, err)
	defer m.Close()
	m.liveWithin = 0
	inventory, err := m.Inventory(s.ctx)
	testenv.Must(t, err)
	testenv.Must(t, inventory.Err())

	var sheet, printed, asJSON strings.Builder
	testenv.Must(t, errors.Join(inventory.WriteCSV(&sheet, false), inventory.Print(&printed), inventory.WriteJSON(&asJSON, false)))
	rows, err := csv.NewReader(strings.NewReader(sheet.String())).ReadAll()
	testenv.Must(t, err)
	var got []string
	for _, row := range rows[1:] {
		got = append(got, strings.Join(slices.Concat(row[:4], row[5:7], row[8:]), "|")) // Without times and members' ids.
	}
	testenv.WantEqual(t, "groups", got, []string{
		"'=1+1|idle|zookeeper|spark|119|t|||",
		"bad|idle|zookeeper|kafka|?|t|||malformed",
		"hollow|litter|||0||||",
		"moved|idle|kafka zookeeper|kafka|30|t|||",
		"new|live|||0|t|127.0.0.1|t|",
		"old|live|zookeeper|kafka|10|t|web-1.example|t|group-live",
	})
	if !strings.HasPrefix(printed.String(), "6 groups: 3 idle, 1 litter, 2 live.") || !json.Valid([]byte(asJSON.String())) {
		t.Errorf("it prints:\n%s\n%s", &printed, &asJSON)
	}
	testenv.WantEqual(t, "who reads t", inventory.Topics[0].Groups, map[Status][]string{Idle: {"=1+1", "bad", "moved"}, Live: {"new", "old"}})
}
