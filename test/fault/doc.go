// Package fault holds only tests. They run three brokers as real processes, break them in a
// seeded order while clients work, and then check what the clients were told against the logs.
// See docs/replication.md for the commands.
package fault
