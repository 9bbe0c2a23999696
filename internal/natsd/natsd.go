// Package natsd runs the embedded NATS server.
package natsd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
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

// Server is a running NATS server with JetStream. One that could not write to its disk is replaced, at the
// same address, once there is room.
type Server struct {
	options      Options
	url, address string
	current      atomic.Pointer[life]
	unwatch      func()
	watching     sync.WaitGroup
}

// life is one run of the server.
type life struct {
	*server.Server
	log *logger
}

// Start returns once the server takes connections.
func Start(o Options) (*Server, error) {
	s := &Server{options: o}
	if err := s.start(); err != nil {
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	if first := s.current.Load(); o.Listen != "" {
		s.url, s.address = first.ClientURL(), first.Addr().String()
		s.options.Listen = s.address
	}
	ctx, unwatch := context.WithCancel(context.Background())
	s.unwatch = unwatch
	s.watching.Go(func() { s.watch(ctx) })
	return s, nil
}

func (s *Server) start() error {
	o := s.options
	options := &server.Options{
		JetStream: true, StoreDir: o.Dir, SyncAlways: o.SyncInterval == 0, SyncInterval: o.SyncInterval,
		DontListen: o.Listen == "", Authorization: o.Token, MaxPayload: 8 << 20, NoSigs: true,
		// Left to itself, the server takes its limit from the space that is free as it starts.
		JetStreamMaxStore: 1 << 50, JetStreamMaxMemory: 1 << 30,
	}
	if o.Listen != "" {
		var err error
		if options.Host, options.Port, err = hostPort(o.Listen); err != nil {
			return fmt.Errorf("the address %q is not host:port", o.Listen)
		}
	}
	if err := checkRoom(o.Dir); err != nil {
		return err
	}
	started, err := server.NewServer(options)
	if err != nil {
		return err
	}
	l := &life{Server: started, log: newLogger(o.Log)}
	l.SetLogger(l.log, false, false)
	l.Start()
	select {
	case err = <-l.log.fatal:
	default:
		if err = errors.New("it did not become ready"); l.ReadyForConnections(time.Minute) {
			err = l.checkStreams()
		}
	}
	if err != nil {
		l.end()
		return err
	}
	s.current.Store(l)
	return nil
}

func (l *life) end() {
	l.Shutdown()
	l.WaitForShutdown()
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

// URL is where other processes connect, if the server listens.
func (s *Server) URL() string { return s.url }

// Address is the host:port of URL.
func (s *Server) Address() string { return s.address }

// InProcess gives the options of a connection that needs no socket.
func (s *Server) InProcess() []nats.Option {
	return []nats.Option{nats.InProcessServer(s), nats.Token(s.options.Token)}
}

// InProcessConn implements [nats.InProcessConnProvider].
func (s *Server) InProcessConn() (net.Conn, error) {
	current := s.current.Load()
	if !current.Running() {
		return nil, errors.New("NATS is not running")
	}
	return current.InProcessConn()
}

// Stop returns once everything is on disk.
func (s *Server) Stop() {
	s.unwatch()
	s.watching.Wait()
	s.current.Load().end()
}
