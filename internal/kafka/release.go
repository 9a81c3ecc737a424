package kafka

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

// Release is a release of Kafka. Before 1.0 its third number counts, as in 0.10.1.
type Release [3]int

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
