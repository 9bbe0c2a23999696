//go:build linux

package standin

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Kind is what goes wrong.
type Kind string

// The faults. Those that say "before" leave the request without effect.
const (
	// RateLimited answers 429 before.
	RateLimited Kind = "rate-limited"
	// FailBefore and FailAfter answer with Status.
	FailBefore Kind = "fail-before"
	FailAfter  Kind = "fail-after"
	// DropBefore and DropAnswer close the connection without an answer.
	DropBefore Kind = "drop-before"
	DropAnswer Kind = "drop-answer"
	// CutStream closes the connection within a line of a stream, or half way through any other answer.
	CutStream Kind = "cut-stream"
	// EndStream ends a stream early, as if it were whole.
	EndStream Kind = "end-stream"
	// StreamClosed reports sandbox_stream_closed while the VM runs on: within a stream, or else as a 410 before.
	StreamClosed Kind = "stream-closed"
	// Stopping and Snapshotting answer 422 before, and then stop the VM.
	Stopping     Kind = "stopping"
	Snapshotting Kind = "snapshotting"
	// ReplaceVM does what [Server.ReplaceVM] does, and then serves the request.
	ReplaceVM Kind = "replace-vm"
	// LoseSnapshot deletes the snapshot that the sandbox would start from, and then serves the request.
	LoseSnapshot Kind = "lose-snapshot"
)

// Kinds lists them all.
var Kinds = []Kind{RateLimited, FailBefore, FailAfter, DropBefore, DropAnswer, CutStream, EndStream, StreamClosed, Stopping, Snapshotting, ReplaceVM, LoseSnapshot}

// Fault says what goes wrong with which requests. One request meets at most one, the first injected.
type Fault struct {
	Kind Kind
	// Op, Sandbox (the start of a name) and If choose requests. Each that is zero chooses all. If must not
	// call the server.
	Op      Op
	Sandbox string
	If      func(Request) bool `json:"-"`
	// Skip lets so many pass first. After those, the fault strikes Times times: once if zero. With Every it
	// strikes the last of each so many, and without end if Times is zero.
	Skip, Times, Every int
	// Status is that of a failure, 500 if zero.
	Status int
	// RetryAfter is rounded up to seconds. A 429 has no such header if it is zero.
	RetryAfter time.Duration
	// Lines is how many a stream delivers first, one if zero. A negative number is none.
	Lines int
}

// Injected is a fault in force.
type Injected struct {
	server      *Server
	fault       Fault
	seen, fired int
}

// Inject adds a fault.
func (s *Server) Inject(fault Fault) *Injected {
	s.mu.Lock()
	defer s.mu.Unlock()
	in := &Injected{server: s, fault: fault}
	s.faults = append(s.faults, in)
	return in
}

// Fired counts the requests that the fault has struck.
func (in *Injected) Fired() int {
	in.server.mu.Lock()
	defer in.server.mu.Unlock()
	return in.fired
}

// Remove ends the fault.
func (in *Injected) Remove() {
	s := in.server
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = slices.DeleteFunc(s.faults, func(other *Injected) bool { return other == in })
}

func (in *Injected) strikes(r Request) bool {
	f := in.fault
	if f.Op != "" && f.Op != r.Op || !strings.HasPrefix(r.Sandbox, f.Sandbox) || f.If != nil && !f.If(r) {
		return false
	}
	in.seen++
	endless := f.Every > 0 && f.Times == 0
	if in.seen <= f.Skip || (in.seen-f.Skip)%max(f.Every, 1) != 0 || !endless && in.fired >= max(f.Times, 1) {
		return false
	}
	in.fired++
	return true
}

func (f Fault) failure() error {
	status := cmp.Or(f.Status, http.StatusInternalServerError)
	return refuse(status, strings.ReplaceAll(strings.ToLower(http.StatusText(status)), " ", "_"), "An injected failure")
}

// strike chooses the call's fault, and does what it does before the effect.
func (s *Server) strike(c *call) error {
	i := slices.IndexFunc(s.faults, func(in *Injected) bool { return in.strikes(*c.Request) })
	if i < 0 {
		return nil
	}
	c.fault = s.faults[i].fault
	var asked struct {
		Wait   bool
		Source struct{ SnapshotID string }
	}
	_ = json.Unmarshal(c.Body, &asked) // it may be neither a command nor a create
	box := s.named(c.Sandbox)
	switch c.fault.Kind {
	case RateLimited:
		return rateLimited(c.fault.RetryAfter)
	case FailBefore:
		return c.fault.failure()
	case DropBefore:
		hangUp()
	case StreamClosed:
		if c.Op != OpLogs && !asked.Wait {
			return errStreamClosed
		}
	case Stopping, Snapshotting:
		if box != nil {
			s.stop(box.current, "requested")
		}
		return refuse(http.StatusUnprocessableEntity, "sandbox_"+string(c.fault.Kind), "The sandbox is %s", c.fault.Kind)
	case ReplaceVM:
		return s.replace(box)
	case LoseSnapshot:
		if box != nil {
			asked.Source.SnapshotID = box.CurrentSnapshotID
		}
		s.discard(s.snapshots[asked.Source.SnapshotID])
	}
	return nil
}

// ReplaceVM ends a sandbox's VM with an error and boots another, as when somebody resumes it after a crash.
// The new one has an empty disk unless the sandbox has a snapshot.
func (s *Server) ReplaceVM(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.replace(s.named(name))
}

func (s *Server) replace(box *sandbox) error {
	if box == nil {
		return notFound("sandbox", "to replace the VM of")
	}
	s.stop(box.current, "error")
	return s.boot(box)
}

func (s *Server) named(name string) *sandbox {
	return cmp.Or(s.sandboxes[key{Project, name}], s.sandboxes[key{OtherProject, name}])
}
