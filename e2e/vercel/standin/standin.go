//go:build linux

// Package standin serves the Vercel Sandbox API on loopback, for tests that cannot reach Vercel. It really
// runs commands, enforces network policies, and fails on request.
//
// It follows Vercel's SDK and documentation, and has never been compared with the live service. Where those
// are silent it takes the reading that is harder on a client; the README lists each.
//
// A VM is booted by its first command or file call, and that needs root. The rest of the API does not.
package standin

import (
	"cmp"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/triplane-run/triplane/e2e/vercel/standin/firewall"
)

// The one account. Its token reaches both projects.
const (
	Token        = "standin-token"
	Team         = "team_standin"
	TeamSlug     = "standin"
	Project      = "prj_standin"
	OtherProject = "prj_other"
)

// Options are what a test may choose. The zero value is a Pro team with every region up.
type Options struct {
	Plan Plan
	// Region is the projects' default, iad1 if empty. Failover applies to a request that names none.
	Region   string
	Failover []string
	// DownRegions have no capacity.
	DownRegions []string
	// Images lists the repositories that the team has pushed. Every image has the host's programs.
	Images []string
	// Roots holds certificates, as PEM, that guests and firewalls trust as if they were public.
	Roots []byte
	// LongestAnswer is when a long response is cut, five minutes if zero.
	LongestAnswer time.Duration
	// Port is on 127.0.0.1, and any free one if zero.
	Port int
}

// Server is a running stand-in. Its Internet holds what guests can reach.
type Server struct {
	*firewall.Internet
	URL string

	options Options
	dir     string
	http    *http.Server
	done    chan struct{}
	chores  sync.WaitGroup

	// mu guards the fields below, and the records that they hold.
	mu        sync.Mutex
	skew      time.Duration
	serial    int
	sandboxes map[key]*sandbox
	sessions  map[string]*session
	snapshots map[string]*snapshot
	drives    map[key]*drive
	faults    []*Injected
	requests  []*Request
	quotas    struct{ requests, deletes, vcpus window }
}

// key names a sandbox or a drive.
type key struct{ project, name string }

// Start returns a server that ends with the test.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	s, err := New(options)
	if err != nil {
		t.Fatalf("start the stand-in for Vercel: %v", err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("stop the stand-in for Vercel: %v", err)
		}
	})
	return s
}

// New returns a server that runs until Close.
func New(options Options) (*Server, error) {
	options.Plan, options.Region = cmp.Or(options.Plan, Pro), cmp.Or(options.Region, "iad1")
	options.LongestAnswer = cmp.Or(options.LongestAnswer, 5*time.Minute)
	internet, err := firewall.NewInternet(options.Roots)
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: options.Port})
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "vercel-standin-")
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	s := &Server{
		Internet: internet, URL: "http://" + listener.Addr().String(), options: options, dir: dir, done: make(chan struct{}),
		sandboxes: map[key]*sandbox{}, sessions: map[string]*session{}, snapshots: map[string]*snapshot{}, drives: map[key]*drive{},
	}
	s.http = &http.Server{Handler: s.routes()}
	s.chores.Go(func() { _ = s.http.Serve(listener) }) // until Close
	s.chores.Go(s.keepTime)
	return s, nil
}

// Close ends every VM, and removes every disk.
func (s *Server) Close() error {
	err := s.http.Close()
	s.mu.Lock()
	close(s.done)
	for _, vm := range s.sessions {
		vm.halt()
	}
	s.mu.Unlock()
	s.chores.Wait()
	s.Internet.Close()
	return errors.Join(err, os.RemoveAll(s.dir))
}

// Remains lists, in order, what a team would find or pay for: "sandbox NAME", "vm SANDBOX ID",
// "snapshot SANDBOX ID" and "drive NAME".
func (s *Server) Remains() (all []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, box := range s.sandboxes {
		all = append(all, "sandbox "+box.Name)
		if box.current.Status == running {
			all = append(all, "vm "+box.Name+" "+box.current.ID)
		}
	}
	for _, snap := range s.snapshots {
		if snap.Status == created {
			all = append(all, "snapshot "+snap.of.name+" "+snap.ID)
		}
	}
	for _, d := range s.drives {
		all = append(all, "drive "+d.Name)
	}
	slices.Sort(all)
	return all
}

// Advance moves the server's clock, by which VMs time out and snapshots expire. A guest's clock stays.
func (s *Server) Advance(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.skew += d
	s.expire()
}

// now is in milliseconds, like every time and duration of the API.
func (s *Server) now() int64 { return time.Now().Add(s.skew).UnixMilli() }

func (s *Server) keepTime() {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.Advance(0)
		case <-s.done:
			return
		}
	}
}

const day = 24 * 60 * 60 * 1000

// expire ends what has had its time.
func (s *Server) expire() {
	now := s.now()
	for _, snap := range s.snapshots {
		if snap.ExpiresAt != 0 && now >= snap.ExpiresAt {
			s.discard(snap)
		}
	}
	for _, box := range s.sandboxes {
		switch vm := box.current; {
		case vm.Status == running && now >= vm.StartedAt+vm.Timeout:
			s.stop(vm, "timeout")
		case vm.Status != running && now >= vm.StoppedAt+14*day && s.usable(box.CurrentSnapshotID) == nil:
			s.forget(box)
		}
	}
}

// newID returns ids that sort in the order of their making.
func (s *Server) newID(prefix string) string {
	s.serial++
	return prefix + "_" + padded(int64(s.serial))[7:] + strings.ToLower(rand.Text()[:12])
}

func (s *Server) path(id string) string { return filepath.Join(s.dir, id) }

// remove deletes a folder in the background.
func (s *Server) remove(dir string) {
	if !s.closed() {
		s.chores.Go(func() { _ = os.RemoveAll(dir) }) // Close reports what is left
	}
}

func (s *Server) closed() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}
