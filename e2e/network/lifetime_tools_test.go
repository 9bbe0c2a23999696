//go:build tools && linux

package network

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/e2e/network/upstream"
	"github.com/triplane-run/triplane/pkg/events"
)

// held is the far end of what `client hold` opens: a stream, and a connection that is idle.
type held struct {
	stream *upstream.Server
	idle   string
	// streamEnded is closed when the server can send no more. heard yields all that each connection carried.
	streamEnded chan struct{}
	heard       chan string
	open        atomic.Int32
}

func (s site) held() *held {
	h := &held{streamEnded: make(chan struct{}), heard: make(chan string, 4)}
	h.stream = s.servers.HTTPS("stream.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		close(h.streamEnded)
	}))
	h.idle = s.servers.TCP("idle.test", func(conn net.Conn) {
		h.open.Add(1)
		defer h.open.Add(-1)
		fmt.Fprintln(conn, "greetings")
		said, _ := io.ReadAll(conn) // a reset ends it too
		h.heard <- string(said)
	})
	s.configure("")
	return h
}

func (h *held) plane() string   { return allow(h.stream.Host, h.idle) }
func (h *held) command() string { return "client hold " + h.stream.URL + " " + h.idle }

// ended waits for the end of all that is open, and returns what each connection carried.
func (h *held) ended(s site) []string {
	s.t.Helper()
	select {
	case <-h.streamEnded:
	case <-time.After(s.Patience):
		s.t.Fatal("the stream is still open")
	}
	s.Eventually("the connections have ended", func() bool { return h.open.Load() == 0 })
	var heard []string
	for len(h.heard) > 0 {
		heard = append(heard, <-h.heard)
	}
	return heard
}

func TestToolATighterStepInheritsNoConnection(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	h := s.held()
	s.Up()
	id := s.Submit(s.job(h.plane(), fmt.Sprintf("steps: [{name: wide, %s}, {name: tight, %s, network: deny_all}]",
		sh("{ setsid "+h.command()+" & } | head -n 1"), sh("client get "+h.stream.URL+"; exec sleep 300"))))
	s.AwaitOutput(id, "wide", "holding 200")
	s.AwaitOutput(id, "tight", "403 not_in_step")
	assert.Equal(t, []string{""}, h.ended(s))
	assert.Len(t, h.stream.Requests(), 1)
}

func TestToolAFrozenExecutorForwardsNothingWhenItThaws(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	h := s.held()
	executor := s.ServeAll()["executor"]
	job := s.job(h.plane(), "  control_plane: {max_attempts: 1}\nsteps: [{name: main, "+sh("exec "+h.command())+"}]")
	id := s.Submit(job)
	s.AwaitOutput(id, "main", "holding 200")

	executor.Signal(syscall.SIGSTOP)
	var state unix.Siginfo
	require.NoError(t, unix.Waitid(unix.P_PID, executor.PID(), &state, unix.WSTOPPED|unix.WNOWAIT, nil))
	// What the guest writes now waits in the kernel, and is there to be read after the lease has lapsed.
	s.signalGuest("client", syscall.SIGUSR1)
	s.Eventually("the guest has written", func() bool { return len(s.guests("client")) == 0 })
	s.Await(id, func(status events.Status) bool { return status.State != events.Running })
	executor.Signal(syscall.SIGCONT)

	assert.Equal(t, events.ReasonExecutorLost, s.Await(id, harness.Final).Reason)
	executor.Stop()
	assert.Equal(t, []string{""}, h.ended(s))
}

// bulk sends as many bytes as the path says, and counts those that it is sent.
func bulk(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPut {
		size, _ := io.Copy(io.Discard, r.Body) // a failure shows in the size
		fmt.Fprint(w, size)
		return
	}
	size, _ := strconv.Atoi(path.Base(r.URL.Path)) // likewise
	w.Header().Set("Content-Length", strconv.Itoa(size))
	for ; size > 0; size -= len(block) {
		if _, err := w.Write(block[:min(size, len(block))]); err != nil {
			return
		}
	}
}

// block is noise, as packages and archives are.
var block = func() []byte {
	noise := make([]byte, 256<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	return noise
}()

// peakMemory returns the most that a process has had resident, in MiB.
func (s site) peakMemory(p *harness.Process) float64 {
	_, line, _ := strings.Cut(s.Read(fmt.Sprintf("/proc/%d/status", p.PID())), "VmHWM:")
	var kibibytes float64
	_, err := fmt.Sscan(line, &kibibytes)
	require.NoError(s.t, err)
	return kibibytes / 1024
}

func TestToolMemoryStaysFlatThroughLargeBodies(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Patience = 10 * time.Minute
	opened, passed := s.servers.HTTPS("opened.test", http.HandlerFunc(bulk)), s.servers.HTTPS("passed.test", http.HandlerFunc(bulk))
	s.configure("")
	s.Write("bin/upstream.pem", s.servers.CA())
	executor := s.ServeAll()["executor"]
	peakAfter := func(size int) float64 {
		s.script(allow(opened.Host, rule(passed, "tls: passthrough")), fmt.Sprintf(`
			get() { curl -sS -o /dev/null -w '%%{size_download}\n' "$@"; }
			get %s/%d; get --cacert "$TRIPLANE_FILES/upstream.pem" %s/%[2]d; client upload %[1]s %[2]d`, opened.URL, size, passed.URL),
		).prints(strconv.Itoa(size), strconv.Itoa(size), fmt.Sprint("200 ", size))
		return s.peakMemory(executor)
	}
	before := peakAfter(16 << 20)
	assert.Less(t, peakAfter(256<<20)-before, 48.0, "MiB of growth from %.0f", before)
}
