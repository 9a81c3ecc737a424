// Package errs tests an error against several that are expected.
package errs

import "errors"

// IsAny reports whether err matches one of the targets.
func IsAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

// Unless drops an error that matches one of the expected ones.
func Unless(err error, expected ...error) error {
	if IsAny(err, expected...) {
		return nil
	}
	return err
}
