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
	"github.com/nats-io/nkeys"
	"github.com/rs/zerolog"

	"github.com/triplane-run/triplane/internal/accounts"
)

// Options describes a server.
type Options struct {
	Dir string
	// Config is a file in nats-server's own format, or empty. Dir and Listen override what it says.
	Config string
	// Listen is host:port, where port 0 picks one. With neither it nor Config, only this process can connect.
	Listen string
	// Token is what every client must present, if there is no Config.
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
	// own is the key of the user that only this process can be.
	own      nkeys.KeyPair
	current  atomic.Pointer[life]
	unwatch  func()
	watching sync.WaitGroup
}

// life is one run of the server.
type life struct {
	*server.Server
	settings
	log *logger
}

// Start returns once the server takes connections.
func Start(o Options) (*Server, error) {
	own, err := nkeys.CreateUser()
	if err != nil {
		return nil, err
	}
	s := &Server{options: o, own: own}
	if err := s.start(); err != nil {
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	if first := s.current.Load(); first.Addr() != nil {
		s.url, s.address = first.ClientURL(), first.Addr().String()
		s.options.Listen = net.JoinHostPort(first.options.Host, strconv.Itoa(first.Addr().(*net.TCPAddr).Port))
	}
	ctx, unwatch := context.WithCancel(context.Background())
	s.unwatch = unwatch
	s.watching.Go(func() { s.watch(ctx) })
	return s, nil
}

func (s *Server) start() error {
	o := s.options
	settings, err := o.settings(s.own)
	if err != nil {
		return err
	}
	if err := checkRoom(o.Dir); err != nil {
		return err
	}
	if err := settings.adoptStore(); err != nil {
		return err
	}
	started, err := server.NewServer(settings.options)
	if err != nil {
		return err
	}
	l := &life{Server: started, settings: settings, log: newLogger(o.Log)}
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

// URL is where other processes connect, if the server listens.
func (s *Server) URL() string { return s.url }

// Address is the host:port of URL.
func (s *Server) Address() string { return s.address }

// HasAccounts reports whether the services have an account, and so users, of their own.
func (s *Server) HasAccounts() bool { return s.current.Load().account == accounts.Services }

// Clustered reports whether the server is a node of a cluster.
func (s *Server) Clustered() bool { return s.current.Load().clustered() }

// InProcess gives the options of a connection that needs no socket, and may do anything with the services' streams.
func (s *Server) InProcess() []nats.Option {
	login := nats.Token(s.current.Load().options.Authorization)
	if public, err := s.own.PublicKey(); err == nil && s.HasAccounts() {
		login = nats.Nkey(public, s.own.Sign)
	}
	return []nats.Option{nats.InProcessServer(s), login, nats.Timeout(loginTime)}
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
