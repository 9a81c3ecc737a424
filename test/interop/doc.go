// Package interop has only tests. They run clients and tools that we did not write against a
// Gregor cluster, under the build tags interop and full. The client programs are in testdata.
package interop
