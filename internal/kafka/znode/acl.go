package znode

// Where Kafka's authorizer keeps ACLs, and the notices of their changes. Prefixed ACLs came with
// Kafka 2.0, and lie apart so that older brokers do not read them.
const (
	ACLsPath               = "/kafka-acl"
	ACLChangesPath         = "/kafka-acl-changes"
	ExtendedACLsPath       = "/kafka-acl-extended"
	ExtendedACLChangesPath = "/kafka-acl-extended-changes"
)
