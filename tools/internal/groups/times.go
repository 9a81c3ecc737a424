package groups

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// ParseDateTime reads Kafka's 2020-09-13T12:26:40.000, where the fraction or the whole time may
// be left out. As in Kafka, it is UTC unless a zone follows.
func ParseDateTime(text string) (time.Time, error) {
	for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
		for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02 15:04:05", "2006-01-02T15:04", time.DateOnly} {
			if at, err := time.Parse(layout+zone, text); err == nil && at.Unix() >= 0 {
				return at, nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time since 1970 like 2020-09-13T12:26:40.000 or 2020-09-13T14:26:40+02:00", text)
}

var isoDuration = regexp.MustCompile(`^P(?:(\d{1,5})D)?(?:T((?:\d+H)?(?:\d+M)?(?:\d+(?:\.\d+)?S)?))?$`)

// ParseDuration reads Kafka's P1DT2H30M0S, from ISO 8601, or Go's 26h30m.
func ParseDuration(text string) (time.Duration, error) {
	goText := text
	if parts := isoDuration.FindStringSubmatch(strings.ToUpper(text)); parts != nil {
		goText = strings.ToLower(parts[2])
		if days, err := strconv.Atoi(parts[1]); err == nil {
			goText = fmt.Sprintf("%dh%s", 24*days, goText)
		}
	}
	duration, err := time.ParseDuration(goText)
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("%q is not a duration like PT30M, P1DT12H or 90m", text)
	}
	return duration, nil
}
