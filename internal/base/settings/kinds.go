package settings

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// String binds free text.
func String(name string, field *string, doc string) Setting {
	return Setting{
		Name: name, Doc: doc, Accepts: "text",
		Get: func() string { return *field },
		Set: func(value string) error { *field = value; return nil },
	}
}

// List binds comma-separated text. Empty items are dropped.
func List(name string, field *[]string, doc string) Setting {
	return Setting{
		Name: name, Doc: doc, Accepts: "a comma-separated list",
		Get: func() string { return strings.Join(*field, ",") },
		Set: func(value string) error { *field = SplitList(value); return nil },
	}
}

// SplitList splits at commas, trims each item and drops the empty ones.
func SplitList(value string) []string {
	var items []string
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Bool binds true or false, in any case.
func Bool(name string, field *bool, doc string) Setting {
	return Setting{
		Name: name, Doc: doc, Accepts: "true or false",
		Get: func() string { return strconv.FormatBool(*field) },
		Set: func(value string) error {
			isTrue := strings.EqualFold(value, "true")
			if !isTrue && !strings.EqualFold(value, "false") {
				return ErrInvalid
			}
			*field = isTrue
			return nil
		},
	}
}

// Choice binds one of a few words, in any case.
func Choice[T ~string](name string, field *T, choices []T, doc string) Setting {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	return Setting{
		Name: name, Doc: doc, Accepts: "one of " + strings.Join(words, ", "),
		Get: func() string { return string(*field) },
		Set: func(value string) error {
			i := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, value) })
			if i < 0 {
				return ErrInvalid
			}
			*field = choices[i]
			return nil
		},
	}
}

// Int binds a whole number from least to most.
func Int[T ~int | ~int16 | ~int32 | ~int64](name string, field *T, least, most T, doc string) Setting {
	accepts := fmt.Sprintf("%d to %d", least, most)
	if int64(most) == math.MaxInt64 {
		accepts = fmt.Sprintf("%d or more", least)
	}
	return Setting{
		Name: name, Doc: doc, Accepts: accepts,
		Get: func() string { return strconv.FormatInt(int64(*field), 10) },
		Set: func(value string) error {
			number, err := strconv.ParseInt(value, 10, 64)
			if err != nil || number < int64(least) || number > int64(most) {
				return ErrInvalid
			}
			*field = T(number)
			return nil
		},
	}
}

// Float binds a number from least to most.
func Float(name string, field *float64, least, most float64, doc string) Setting {
	return Setting{
		Name: name, Doc: doc, Accepts: fmt.Sprintf("%g to %g", least, most),
		Get: func() string { return strconv.FormatFloat(*field, 'g', -1, 64) },
		Set: func(value string) error {
			number, err := strconv.ParseFloat(value, 64)
			if err != nil || math.IsNaN(number) || number < least || number > most {
				return ErrInvalid
			}
			*field = number
			return nil
		},
	}
}

// Forever is the duration that Kafka spells as the largest 64-bit number.
const Forever = time.Duration(math.MaxInt64)

// Millis binds a whole number of milliseconds, least or more.
func Millis(name string, field *time.Duration, least int64, doc string) Setting {
	return Duration(name, field, time.Millisecond, least, doc)
}

// Duration binds a whole number of units, least or more. A count too large to hold is
// Forever, and -1, where least allows it, is a negative duration.
func Duration(name string, field *time.Duration, unit time.Duration, least int64, doc string) Setting {
	return Setting{
		Name: name, Doc: doc, Accepts: fmt.Sprintf("%d or more", least),
		Get: func() string {
			switch {
			case *field == Forever:
				return strconv.FormatInt(math.MaxInt64, 10)
			case *field < 0:
				return "-1"
			}
			return strconv.FormatInt(int64(*field/unit), 10)
		},
		Set: func(value string) error {
			count, err := strconv.ParseInt(value, 10, 64)
			switch {
			case err != nil || count < least:
				return ErrInvalid
			case count > int64(Forever/unit):
				*field = Forever
			default:
				*field = time.Duration(count) * unit
			}
			return nil
		},
	}
}
