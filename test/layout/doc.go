// Package layout holds only tests. They keep the tree of packages to docs/architecture.md.
package layout
