package coordinator

import "time"

// State is a group's state, spelled as clients expect it.
type State string

// A group goes round Empty, PreparingRebalance, CompletingRebalance and Stable. Any change of
// membership leads back to PreparingRebalance.
const (
	// Empty has no members. It may hold offsets, and anyone may commit more.
	Empty State = "Empty"
	// PreparingRebalance waits for every member to join again. Heartbeats tell them to.
	PreparingRebalance State = "PreparingRebalance"
	// CompletingRebalance has a new generation, and waits for its leader's assignment to be stored.
	CompletingRebalance State = "CompletingRebalance"
	// Stable has handed out its assignment.
	Stable State = "Stable"
	// Dead describes a group that does not exist.
	Dead State = "Dead"
)

// NoGeneration is the generation of a client that commits without being a member.
const NoGeneration = -1

// Identity names a member. InstanceID is set by static members, which keep their place
// across a restart.
type Identity struct {
	MemberID   string
	InstanceID string
}

// Caller is who a request claims to come from.
type Caller struct {
	Identity
	Generation int32
}

// Protocol is one way of assigning work that a member supports, with the member's input to it.
type Protocol struct {
	Name     string
	Metadata []byte
}

// JoinRequest asks for a place in the next generation. The coordinator keeps its slices.
type JoinRequest struct {
	Identity
	ClientID         string
	ClientHost       string
	SessionTimeout   time.Duration
	RebalanceTimeout time.Duration
	ProtocolType     string
	// Protocols are in the member's order of preference.
	Protocols []Protocol
	// ConfirmsID is set for clients that will come back with the id they are given. Their
	// retries then cannot fill the group with members that nobody runs.
	ConfirmsID bool
	// CanSkipAssignment is set for clients that can lead without assigning anew.
	CanSkipAssignment bool
}

// JoinResult answers a JoinRequest. MemberID is also set beside kerr.MemberIDRequired.
type JoinResult struct {
	Err          error
	MemberID     string
	Generation   int32
	ProtocolType string
	Protocol     string
	Leader       string
	// Members is for the leader alone, who computes the assignment.
	Members        []MemberDescription
	SkipAssignment bool
}

// SyncRequest asks for the caller's assignment. The coordinator keeps its slices.
type SyncRequest struct {
	Caller
	// ProtocolType and Protocol are checked unless they are empty.
	ProtocolType string
	Protocol     string
	// Assignments is what the leader decided, by member id.
	Assignments map[string][]byte
}

// SyncResult answers a SyncRequest.
type SyncResult struct {
	Err          error
	ProtocolType string
	Protocol     string
	Assignment   []byte
}

// Description is a group as the admin requests show it. Its byte slices must not be changed.
type Description struct {
	ID           string
	State        State
	ProtocolType string
	Protocol     string
	Members      []MemberDescription
}

// MemberDescription is one member of a Description.
type MemberDescription struct {
	Identity
	ClientID   string
	ClientHost string
	Metadata   []byte
	Assignment []byte
}
