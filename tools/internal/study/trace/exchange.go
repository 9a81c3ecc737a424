// Package trace records who asked whom for what, among clients, brokers and ZooKeeper.
//
// A Recorder runs relays. Each passes a connection's bytes on unchanged, and decodes a copy, so it
// works for any client and any server, and a cluster without relays pays nothing. A relay records
// an answer before it passes it on: once a client has its answer, the trace has the exchange.
//
// Only what an allow-list names is copied out of a message. Of all else, such as records,
// credentials and the values of settings, the trace has at most the size.
//
// A live view polls Recorder.Since with the last sequence number that it has, draws a lane for each
// of Tail.Parties, and explains a request with Exchange.Purpose. Names and summaries hold text that
// clients chose.
package trace

import (
	"encoding/json"
	"time"
)

// Protocol is what a connection speaks.
type Protocol string

// The protocols that relays decode.
const (
	Kafka     Protocol = "kafka"
	ZooKeeper Protocol = "zookeeper"
)

// The exchanges that are not requests of either protocol.
const (
	// Dial is a new connection to a broker.
	Dial = "dial"
	// WatchEvent is ZooKeeper's notice that a watch has fired.
	WatchEvent = "watchEvent"
	// Undecoded stands for bytes that the relay passed on without understanding them.
	Undecoded = "undecoded"
)

// Exchange is a request with its answer, or a message that has none.
type Exchange struct {
	// Seq counts from 1, in the order in which exchanges ended. Time gives the order in which they began.
	Seq  int64     `json:"seq"`
	Time time.Time `json:"time"`
	// Answered is zero if no answer came, or none was due.
	Answered time.Time `json:"answered,omitzero"`
	// From and To are names of parties.
	From     string   `json:"from"`
	To       string   `json:"to"`
	Protocol Protocol `json:"protocol"`
	// Name is the request's, such as Produce or getData.
	Name string `json:"name"`
	// Summary says in a few words what was asked, and Outcome what came of it.
	Summary string `json:"summary,omitempty"`
	Outcome string `json:"outcome,omitempty"`
	// Error is the first error in the answer, by the protocol's name for it, or else NoAnswer or Refused.
	Error string `json:"error,omitempty"`
	// Routine marks what goes on while nothing happens: heartbeats, empty fetches and an observer's reads.
	Routine bool `json:"routine,omitempty"`

	// Client is the client id, or the consumer id that a ZooKeeper session has registered.
	Client string `json:"client,omitempty"`
	Group  string `json:"group,omitempty"`
	// Topics are the first maxTopics of those named.
	Topics []string `json:"topics,omitempty"`
	// Path is the znode, without the cluster's chroot. That of a multi is the first that it writes.
	Path string `json:"path,omitempty"`
	// Records counts those in a Produce request or a Fetch response. Before Kafka 0.11's
	// format, a compressed set counts as one.
	Records int `json:"records,omitempty"`

	// Request and Response are objects with the decoded fields, in the order of the wire.
	Request  json.RawMessage `json:"request,omitempty"`
	Response json.RawMessage `json:"response,omitempty"`
}

// The errors that are the relay's findings, and no server's words.
const (
	NoAnswer = "no answer"
	Refused  = "refused"
)

// Kind is a party's role.
type Kind string

// The kinds of party.
const (
	ClientKind    Kind = "client"
	BrokerKind    Kind = "broker"
	ZooKeeperKind Kind = "zookeeper"
)

// Party is one lane of a sequence diagram.
type Party struct {
	// Name is "ZooKeeper", "broker 1", or for a client what docs/trace.md describes.
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Client is the first client id or consumer id that a client gave, if it has given one.
	Client string `json:"client,omitempty"`
}
