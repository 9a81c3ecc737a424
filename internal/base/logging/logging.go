// Package logging decides where messages go when the caller has given no logger.
package logging

import (
	"io"

	"github.com/sirupsen/logrus"
)

// OrStderr returns log, or in place of nil a logger that writes warnings and errors to stderr.
// It is the default of the client libraries, whose warnings tell of outages and misspelt settings.
func OrStderr(log logrus.FieldLogger) logrus.FieldLogger {
	if log != nil {
		return log
	}
	stderr := logrus.New()
	stderr.SetLevel(logrus.WarnLevel)
	return stderr
}

// OrSilent returns log, or in place of nil a silent logger.
func OrSilent(log logrus.FieldLogger) logrus.FieldLogger {
	if log != nil {
		return log
	}
	return Silent()
}

// Silent returns a new logger that writes nothing. Its hooks hear what its level lets through.
func Silent() *logrus.Logger {
	silent := logrus.New()
	silent.SetOutput(io.Discard)
	return silent
}
