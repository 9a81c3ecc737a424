package trace

import (
	"testing"
	"time"

	"github.com/gregor/gregor/test/testenv"
)

func TestADiagramShowsWhatHappensBeforeAnAnswer(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	testenv.WantEqual(t, "diagram", "\n"+Diagram([]Exchange{
		{Time: at(1), Answered: at(2), From: "app", To: ZooKeeperName, Protocol: ZooKeeper, Name: "getData", Summary: "/a", Outcome: "1"},
		{Time: at(4), Answered: at(5), From: "broker 2", To: "broker 1", Protocol: Kafka, Name: "Fetch", Outcome: "1 record"},
		{Time: at(3), Answered: at(6), From: "app", To: "broker 1", Protocol: Kafka, Name: "Produce", Outcome: "ok"},
	}), `
ZooKeeper app       broker 1  broker 2  
│<────────┤         │         │  getData /a ⇒ 1
│         ├────────>│         │  Produce
│         │         │<────────┤  Fetch ⇒ 1 record
│         │<┄┄┄┄┄┄┄┄┤         │  answer to Produce: ok
`)
}
