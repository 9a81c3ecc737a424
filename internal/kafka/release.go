package kafka

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

// Release is a release of Kafka. Before 1.0 its third number counts, as in 0.10.1.
type Release [3]int

// LatestRelease is the one whose formats Gregor writes, unless it is held to older ones.
var LatestRelease = Release{3, 9}

var releaseNames = regexp.MustCompile(`^(\d{1,2})\.(\d{1,2})(?:\.(\d{1,2}))?(?:\.\d+)?(?i:-IV\d)?$`)

// ParseRelease reads what message.format.version and inter.broker.protocol.version take.
func ParseRelease(text string) (release Release, valid bool) {
	numbers := releaseNames.FindStringSubmatch(text)
	if numbers == nil {
		return release, false
	}
	for i := range release {
		release[i], _ = strconv.Atoi(numbers[i+1]) // A missing number is 0.
	}
	if release[0] > 0 {
		release[2] = 0
		return release, true
	}
	return release, numbers[3] != "" && release[1] >= 8
}

// Before reports whether r is the older.
func (r Release) Before(other Release) bool { return slices.Compare(r[:], other[:]) < 0 }

func (r Release) String() string {
	if r[0] > 0 {
		return fmt.Sprintf("%d.%d", r[0], r[1])
	}
	return fmt.Sprintf("0.%d.%d", r[1], r[2])
}

// OrOlder returns the older of the two.
func (r Release) OrOlder(other Release) Release {
	if other.Before(r) {
		return other
	}
	return r
}

// Magic is the newest message format that the release reads.
func (r Release) Magic() int8 {
	switch {
	case r.Before(Release{0, 10}):
		return 0
	case r.Before(Release{0, 11}):
		return 1
	}
	return 2
}

// RaiseAdvice tells what to do about something that an old format cannot hold.
const RaiseAdvice = "`gregor formats` shows what holds the format back, and `gregor formats --raise` raises it"
