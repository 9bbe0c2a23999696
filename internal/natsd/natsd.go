// Package natsd runs the embedded NATS server.
package natsd

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
)

// Options describes a server.
type Options struct {
	Dir string
	// Listen is host:port, where port 0 picks one. If it is empty, only this process can connect.
	Listen string
	// Token is what every client must present.
	Token string
	// SyncInterval is how long an acknowledged message may be in memory only. At zero it never is.
	SyncInterval time.Duration
	Log          zerolog.Logger
}

// Server is a running NATS server with JetStream.
type Server struct {
	server *server.Server
	token  string
}

// Start returns once the server takes connections.
func Start(o Options) (*Server, error) {
	options := &server.Options{
		JetStream: true, StoreDir: o.Dir, SyncAlways: o.SyncInterval == 0, SyncInterval: o.SyncInterval,
		DontListen: o.Listen == "", Authorization: o.Token, MaxPayload: 8 << 20, NoSigs: true,
		// Left to itself, the server takes its limit from the space that is free as it starts.
		JetStreamMaxStore: 1 << 50, JetStreamMaxMemory: 1 << 30,
	}
	if o.Listen != "" {
		var err error
		if options.Host, options.Port, err = hostPort(o.Listen); err != nil {
			return nil, fmt.Errorf("the NATS address %q is not host:port", o.Listen)
		}
	}
	s, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	log := &logger{log: o.Log, fatal: make(chan error, 1)}
	s.SetLogger(log, false, false)
	s.Start()
	select {
	case err = <-log.fatal:
	default:
		if !s.ReadyForConnections(time.Minute) {
			err = errors.New("it did not become ready")
		}
	}
	if err != nil {
		s.Shutdown()
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	return &Server{server: s, token: o.Token}, nil
}

func hostPort(address string) (string, int, error) {
	host, text, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, err
	}
	port, err := strconv.Atoi(text)
	if port == 0 {
		port = server.RANDOM_PORT
	}
	return host, port, err
}

// URL is where other processes connect.
func (s *Server) URL() string { return s.server.ClientURL() }

// Address is the host:port of URL.
func (s *Server) Address() string { return s.server.Addr().String() }

// InProcess gives the options of a connection that needs no socket.
func (s *Server) InProcess() []nats.Option {
	return []nats.Option{nats.InProcessServer(s.server), nats.Token(s.token)}
}

// Stop returns once everything is on disk.
func (s *Server) Stop() {
	s.server.Shutdown()
	s.server.WaitForShutdown()
}

// logger passes on the server's complaints. Its notices are of no use to somebody who did not ask for NATS.
type logger struct {
	log   zerolog.Logger
	fatal chan error
}

func (l *logger) Noticef(format string, v ...any) { l.log.Debug().Msgf(format, v...) }
func (l *logger) Debugf(format string, v ...any)  { l.log.Trace().Msgf(format, v...) }
func (l *logger) Tracef(format string, v ...any)  { l.log.Trace().Msgf(format, v...) }
func (l *logger) Warnf(format string, v ...any)   { l.log.Warn().Msgf(format, v...) }
func (l *logger) Errorf(format string, v ...any)  { l.log.Error().Msgf(format, v...) }

func (l *logger) Fatalf(format string, v ...any) {
	l.Errorf(format, v...)
	select {
	case l.fatal <- fmt.Errorf(format, v...):
	default:
	}
}
