// Package settings binds Kafka's key=value settings to the fields of a struct.
//
// A part of Gregor lists its settings once, as a Table over its own config. That one list
// parses files and flags, answers DescribeConfigs, and generates the reference in docs/.
package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/xrash/smetrics"
)

// Setting is one key, bound to the field that it sets.
type Setting struct {
	Name string
	Doc  string
	// Accepts describes the valid values, as in "true or false".
	Accepts string
	// Secret values must stay out of errors, logs and responses.
	Secret bool
	// Get formats the field; on a default config that is the default.
	Get func() string
	// Set parses into the field. ErrInvalid is enough when Accepts explains the refusal.
	Set func(value string) error
}

// ErrInvalid is a Set function's refusal of a value outside what the setting accepts.
var ErrInvalid = errors.New("invalid value")

// AsSecret marks the setting as one whose value is never shown.
func (s Setting) AsSecret() Setting {
	s.Secret = true
	return s
}

// Apply is Set with an error that names the setting and what it accepts.
func (s Setting) Apply(value string) error {
	err := s.Set(strings.TrimSpace(value))
	switch {
	case err == nil:
		return nil
	case s.Secret:
		return fmt.Errorf("%s: want %s", s.Name, s.Accepts)
	case errors.Is(err, ErrInvalid):
		return fmt.Errorf("%s=%q: want %s", s.Name, value, s.Accepts)
	default:
		return fmt.Errorf("%s=%q: %w", s.Name, value, err)
	}
}

// Table lists settings. Where several set one field, as log.retention.hours and
// log.retention.ms do, the later in the table wins.
type Table []Setting

// Apply sets every known key and returns the others. It stops at the first bad value.
func (t Table) Apply(values map[string]string) ([]Unknown, error) {
	for _, setting := range t {
		if value, given := values[setting.Name]; given {
			if err := setting.Apply(value); err != nil {
				return nil, err
			}
		}
	}
	var unknown []Unknown
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if _, known := t.Lookup(name); !known {
			unknown = append(unknown, Unknown{Name: name, Nearest: t.nearest(name)})
		}
	}
	return unknown, nil
}

// Check holds fields that were set directly to the rules of Apply: each must already be what its
// setting would make of it. It may round them, so build the table over a copy.
func (t Table) Check() error {
	for _, setting := range t {
		value, set := setting.Get(), setting.Set
		setting.Set = func(string) error {
			if err := set(value); err != nil || setting.Get() == value {
				return err
			}
			return ErrInvalid
		}
		if err := setting.Apply(value); err != nil {
			return err
		}
	}
	return nil
}

// Lookup finds a setting by name.
func (t Table) Lookup(name string) (Setting, bool) {
	if i := slices.IndexFunc(t, func(s Setting) bool { return s.Name == name }); i >= 0 {
		return t[i], true
	}
	return Setting{}, false
}

func (t Table) nearest(name string) string {
	names := make([]string, len(t))
	for i, setting := range t {
		names[i] = setting.Name
	}
	return Nearest(name, names)
}

// Nearest returns the candidate that a misspelt name most likely meant, or "" if none is close.
func Nearest(name string, candidates []string) string {
	const longestPlausibleName = 100
	if len(name) > longestPlausibleName {
		return ""
	}
	best, bestDistance := "", len(name)/3+1
	for _, candidate := range candidates {
		if distance := smetrics.WagnerFischer(name, candidate, 1, 1, 1); distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// Unknown is a key that no setting has.
type Unknown struct {
	Name    string
	Nearest string
}

func (u Unknown) String() string {
	if u.Nearest == "" {
		return fmt.Sprintf("unknown setting %q", u.Name)
	}
	return fmt.Sprintf("unknown setting %q; did you mean %s?", u.Name, u.Nearest)
}
