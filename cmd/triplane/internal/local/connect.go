package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/cmd/triplane/internal/drivers"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

// URL stands for the socket.
const URL = "http://triplane"

// Session is one command's use of a data directory's server.
type Session struct {
	Data   datadir.Dir
	Config *config.Config
	// Submits is set for a command that submits a job, which must run under the command's own config.
	// Any other command that is given none goes on with the directory's last.
	Submits bool
	// Outdated is set by Connect if the background server is too busy to give way to one with the drivers that there are now.
	Outdated bool

	leave func()
}

// Connect returns a client, which is good until Close. If the server goes away, the client finds or starts
// the next.
func (s *Session) Connect(ctx context.Context) (*client.Client, error) {
	if err := s.Data.Prepare(); err != nil {
		return nil, err
	}
	c := &client.Client{Server: URL, HTTP: httpClient(s.dial)}
	for try := range 4 {
		var err error
		if s.leave, err = s.Data.Lock(datadir.Clients, datadir.Shared); err != nil {
			return nil, err
		}
		server, err := s.ask(ctx)
		if err != nil {
			return nil, err
		}
		difference := server.differs(Describe(s.Config), s.Submits && server.Background)
		s.Outdated = s.Submits && server.Background && server.Drivers != drivers.Site{Data: s.Data, Config: s.Config}.Stamp()
		switch {
		case difference == "" && s.Outdated && try == 0:
			s.Close()
			Yield(ctx, s.Data, false) // most jobs can do without a new driver, so one that is busy is used all the same
			continue
		case difference == "" && s.Submits && server.NoSandbox != "":
			return nil, errors.New(server.NoSandbox)
		case difference == "":
			return c, nil
		case !server.Background:
			return nil, events.Refuse(events.Conflict, "the server of %s runs with %s: restart it, or use another --data-dir", s.Data, difference)
		}
		s.Close()
		if !Yield(ctx, s.Data, false) {
			return nil, events.Refuse(events.Conflict, "the server of %s is busy, and runs with %s: wait for its jobs, or use another --data-dir", s.Data, difference)
		}
	}
	return nil, fmt.Errorf("other commands keep starting servers for %s with other configs", s.Data)
}

// Close lets a background server exit, once it has no work.
func (s *Session) Close() {
	if s.leave != nil {
		s.leave()
		s.leave = nil
	}
}

func httpClient(dial func(context.Context) (net.Conn, error)) *http.Client {
	return &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		// An upload waits to be asked for, so that one which is rate limited can be sent again.
		ExpectContinueTimeout: time.Second,
	}}
}

// ask tries more than once, because a background server may be giving way to `up` just then.
func (s *Session) ask(ctx context.Context) (info Info, err error) {
	for range 3 {
		var conn net.Conn
		if conn, err = s.reach(ctx); err != nil {
			break
		}
		info, err = Ask(ctx, s.Data)
		if conn.Close(); err == nil {
			break
		}
	}
	return info, err
}

// Ask describes the server that is running, and starts none.
func Ask(ctx context.Context, data datadir.Dir) (info Info, err error) {
	response, err := call(ctx, data, http.MethodGet, InfoPath)
	if err != nil {
		return info, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&info)
	return info, err
}

// Yield asks a background server to exit, and reports whether it will, or has.
func Yield(ctx context.Context, data datadir.Dir, now bool) bool {
	response, err := call(ctx, data, http.MethodPost, fmt.Sprintf("%s?now=%t", YieldPath, now))
	if err != nil {
		return true
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func call(ctx context.Context, data datadir.Dir, method, path string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, URL+path, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	return httpClient(data.Dial).Do(request)
}

func (s *Session) dial(ctx context.Context) (net.Conn, error) {
	conn, err := s.reach(ctx)
	if err != nil {
		return nil, client.Permanent(err)
	}
	return conn, nil
}

// reach connects to the server, starting it if nobody else is going to.
func (s *Session) reach(ctx context.Context) (net.Conn, error) {
	const patience = time.Minute // more than a server's drain
	if conn, err := s.Data.Dial(ctx); err == nil {
		return conn, nil
	}
	unlock, err := s.Data.Lock(datadir.Starting, datadir.Exclusive)
	if err != nil {
		return nil, err
	}
	defer unlock()
	for deadline := time.Now().Add(patience); ; {
		conn, err := s.Data.Dial(ctx)
		switch {
		case err == nil:
			return conn, nil
		case !s.Data.Held(datadir.Resident) && !s.Data.Held(datadir.Store) && !s.Data.Held(datadir.API):
			if err := s.start(); err != nil {
				return nil, err
			}
			if conn, err := s.Data.Dial(ctx); err == nil {
				return conn, nil
			}
		}
		// A server is on its way up or down.
		if time.Now().After(deadline) || !bus.Pause(ctx, 20*time.Millisecond) {
			return nil, fmt.Errorf("a server holds %s, but its intake does not answer: %w", s.Data, err)
		}
	}
}
