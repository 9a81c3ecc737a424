package main

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta/keeper"
)

func TestQuorumShowsEachVoterAndFailsWithoutALeader(t *testing.T) {
	voters := []keeper.Voter{{ID: 1, Addr: testenv.FreeAddr(t)}, {ID: 2, Addr: testenv.FreeAddr(t)}}
	connect := voters[1].Addr + "," + voters[0].Addr + "/chroot"
	startVoter := func(id int32) *keeper.Keeper {
		voter, err := keeper.Start(keeper.Config{ID: id, Voters: voters, InMemory: true})
		testenv.Must(t, err)
		testenv.Cleanup(t, voter.Close)
		return voter
	}
	gregor(t, "", "quorum").wantFailure(t, exitUsage, "--zookeeper is required")
	gregor(t, "", "quorum", "--zookeeper", connect).wantFailure(t, exitFailed, "no voter answered", voters[0].Addr)

	startVoter(1)
	got := gregor(t, "", "quorum", "--zookeeper", connect)
	got.wantFailure(t, exitFailed, "no leader")
	testenv.WantPhrases(t, strings.Join(strings.Fields(got.stdout), " "),
		"Leader: none", "1 "+voters[0].Addr+" joining 0 0 0", "2 "+voters[1].Addr+" unreachable - - -")

	testenv.Must(t, startVoter(2).WaitReady(testenv.Context(t)))
	var status keeper.Status
	testenv.Eventually(t, "a leader", func() error {
		got := gregor(t, "", "quorum", "--bootstrap-controller", connect, "--output", "json")
		if got.code != exitDone {
			return errors.New(got.stderr)
		}
		return json.Unmarshal([]byte(got.stdout), &status)
	})
	if status.Term == 0 || len(status.Voters) != 2 || status.Voters[status.Leader-1].Role != "leader" {
		t.Errorf("status = %+v", status)
	}
}

func TestUpRefusesAQuorumThatCannotWork(t *testing.T) {
	gregor(t, "", "up", "--quorum", "4").wantFailure(t, exitUsage, "--quorum must be 0 to 3")
	gregor(t, "", "up", "--quorum", "3", "--zookeeper", testenv.FreeAddr(t)).wantFailure(t, exitUsage, "not both")
	for leftBehind, want := range map[string]string{"keeper": "without a quorum", "broker-1/metadata": "with a quorum of 1"} {
		dir := t.TempDir()
		testenv.Must(t, os.MkdirAll(filepath.Join(dir, leftBehind), 0o700))
		gregor(t, "", "up", "--quorum", "3", "--dir", dir, "--http", "127.0.0.1:0", "--port", "0", "--zookeeper-port", "0").wantFailure(t, exitFailed, want)
	}
}
