package quorum

import "testing"

func TestCommonFormat(t *testing.T) {
	current, earlier, silent := probe{welcome: welcome{Format: 2, Agreed: 1}}, probe{}, probe{err: errUnreachable}
	knowing := probe{welcome: welcome{Format: 2, Agreed: 2}}
	for name, c := range map[string]struct {
		probes     []probe
		seen, want int32
	}{
		"all are upgraded":   {[]probe{current, current, current}, 1, 2},
		"one is not":         {[]probe{current, earlier, current}, 1, 1},
		"one was never seen": {[]probe{current, current, silent}, 1, 1},
		"one is down, and this voter had seen it": {[]probe{silent, current, current}, 2, 2},
		"one is down, and another had seen it":    {[]probe{current, silent, knowing}, 1, 2},
		"one has gone back":                       {[]probe{knowing, knowing, earlier}, 2, 1},
	} {
		if got := commonFormat(c.probes, c.seen); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
