package znode

import (
	"slices"
	"testing"
)

func TestParseConnect(t *testing.T) {
	for connect, want := range map[string][]string{ // the chroot, then the servers
		"a:1":                   {"", "a:1"},
		" a:1, b:2,/kafka/one/": {"/kafka/one", "a:1", "b:2"},
		"a/":                    {"", "a:2181"},
		"[::1],[::1]:2/k":       {"/k", "[::1]:2181", "[::1]:2"},
		"":                      nil,
		"/kafka":                nil,
		"a:1/k,b:2/k":           nil,
		"a:port":                nil,
		"a:0":                   nil,
		":2181":                 nil,
		"a:1/k/../j":            nil,
		"zk://a:1":              nil,
	} {
		servers, chroot, err := ParseConnect(connect)
		if got := append([]string{chroot}, servers...); (err != nil) != (want == nil) || err == nil && !slices.Equal(got, want) {
			t.Errorf("%q gives %q, %v; want %q", connect, got, err, want)
		}
	}
}
