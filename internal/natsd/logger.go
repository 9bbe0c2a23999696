package natsd

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/rs/zerolog"
)

// logger passes on the server's complaints. Its notices are of no use to somebody who did not ask for NATS.
type logger struct {
	log zerolog.Logger
	// fatal and diskFailure each get the first of their kind.
	fatal, diskFailure chan error
}

func newLogger(log zerolog.Logger) *logger {
	return &logger{log: log, fatal: make(chan error, 1), diskFailure: make(chan error, 1)}
}

func (l *logger) Noticef(format string, v ...any) { l.log.Debug().Msgf(format, v...) }
func (l *logger) Debugf(format string, v ...any)  { l.log.Trace().Msgf(format, v...) }
func (l *logger) Tracef(format string, v ...any)  { l.log.Trace().Msgf(format, v...) }
func (l *logger) Warnf(format string, v ...any)   { l.log.Warn().Msgf(format, v...) }

// Errorf is where a failed write shows first. The server's health check would tell too, but it also
// fails on a busy machine, and while a stream is being made.
func (l *logger) Errorf(format string, v ...any) {
	l.log.Error().Msgf(format, v...)
	for _, value := range v {
		err, _ := value.(error)
		if _, ofFile := errors.AsType[*fs.PathError](err); ofFile && !errors.Is(err, fs.ErrNotExist) {
			offer(l.diskFailure, err)
		}
	}
}

func (l *logger) Fatalf(format string, v ...any) {
	l.Errorf(format, v...)
	offer(l.fatal, fmt.Errorf(format, v...))
}

func offer(first chan<- error, err error) {
	select {
	case first <- err:
	default:
	}
}
