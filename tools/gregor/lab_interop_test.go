//go:build interop

package main

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/study/lab"
)

func TestInteropAllLabs(t *testing.T) {
	output, err := labProcess(t, "--all").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	testenv.WantPhrases(t, string(output), fmt.Sprintf("%[1]d of %[1]d labs passed", len(lab.All())))
}

func TestInteropDeliveryLabOnMariaDB(t *testing.T) {
	source := peers.StartMariaDB(t)
	output, err := labProcess(t, "delivery", "--mysql", source).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	testenv.WantPhrases(t, string(output), "in MySQL", "[12 13 14] were never billed", "[10 11] were billed twice", "0 gaps, 0 repeats")

	db, err := sql.Open("mysql", source)
	testenv.Must(t, err)
	testenv.Cleanup(t, db.Close)
	var tables, offsets int
	testenv.Must(t, db.QueryRow("SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE()").Scan(&tables))
	testenv.Must(t, db.QueryRow("SELECT COUNT(*) FROM gregor_offsets_v1").Scan(&offsets))
	if tables != 1 || offsets != 0 {
		t.Errorf("it left %d tables and %d offsets; want only the empty table of offsets", tables, offsets)
	}
}
