// Package released holds only tests. They check that what a release stored still opens, and that
// the Go code of its manual still works. Each directory of testdata is named after the commit that
// wrote it, and never changes.
package released
