package trace

import (
	"cmp"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

// maxTopicNames bounds the ids that are remembered.
const maxTopicNames = 100_000

// topicNames learns from Metadata what the ids stand for by which today's clients fetch.
type topicNames struct {
	mu   sync.Mutex
	byID map[kafka.ID]string
}

// complete notes the names that a message gives, and fills in those that it leaves out.
func (n *topicNames) complete(m message) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch m := m.(type) {
	case *kmsg.MetadataResponse:
		for _, t := range m.Topics {
			if n.byID == nil || len(n.byID) == maxTopicNames {
				n.byID = map[kafka.ID]string{}
			}
			if t.Topic != nil {
				n.byID[t.TopicID] = clip(*t.Topic)
			}
		}
	case *kmsg.FetchRequest:
		for i := range m.Topics {
			n.fill(&m.Topics[i].Topic, m.Topics[i].TopicID)
		}
	case *kmsg.FetchResponse:
		for i := range m.Topics {
			n.fill(&m.Topics[i].Topic, m.Topics[i].TopicID)
		}
	}
}

func (n *topicNames) fill(name *string, id kafka.ID) {
	if id.IsZero() {
		return
	}
	*name = cmp.Or(n.byID[id], id.String())
}
