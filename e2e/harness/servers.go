package harness

import (
	"context"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/client"
)

// Services lists what `triplane serve` can run.
var Services = []string{"nats", "scheduler", "evidence", "cleanup", "executor", "intake"}

// shortDrain comes before a test's own flags, so that those win.
const shortDrain = "--drain=200ms"

// Up starts `triplane up`, and waits until it is ready. A deployment is up already, and has no Process.
func (w *World) Up(flags ...string) *Process {
	w.t.Helper()
	if w.deployment != nil && len(flags) == 0 {
		return nil
	}
	return w.launchServer(w.Command(append([]string{"up", shortDrain}, flags...)...)).ready()
}

// Serve starts one of Services, and waits until it is ready. That takes a running NATS.
func (w *World) Serve(service string, flags ...string) *Process {
	w.t.Helper()
	return w.startService(service, flags).ready()
}

// ServeAll starts each of Services in a process of its own, and waits until all are ready.
func (w *World) ServeAll(flags ...string) map[string]*Process {
	w.t.Helper()
	servers := map[string]*Process{}
	for _, service := range Services {
		servers[service] = w.startService(service, flags)
	}
	for _, server := range servers {
		server.ready()
	}
	return servers
}

// Restart kills a server if it still runs, and returns a new one with the same arguments once that is ready.
func (p *Process) Restart() *Process {
	p.w.t.Helper()
	p.Kill()
	command := p.w.Command(p.command.Args[1:]...)
	command.Env = slices.Clone(p.command.Env)
	return p.w.launchServer(command).ready()
}

func (w *World) startService(service string, flags []string) *Process {
	w.t.Helper()
	return w.launchServer(w.Command(append([]string{"serve", service, shortDrain}, flags...)...))
}

func (w *World) launchServer(command *exec.Cmd) *Process {
	w.t.Helper()
	w.needsOwnServer("starting a service")
	p := w.Launch(command)
	p.server = true
	return p
}

func (p *Process) ready() *Process {
	p.w.t.Helper()
	p.Await(`"message":"ready"`)
	return p
}

// Watched is the flag that makes a server answer for its health and metrics.
const Watched = "--metrics-listen=127.0.0.1:0"

// WatchURL is where a server that was started with Watched answers.
func (p *Process) WatchURL() string {
	p.w.t.Helper()
	p.Await("health and metrics listen")
	return regexp.MustCompile(`"url":"([^"]+)"[^\n]*health and metrics listen`).FindStringSubmatch(p.Stderr())[1]
}

// Socket is where the world's intake listens.
func (w *World) Socket() string { return filepath.Join(w.Data, "run", "api.sock") }

// Noted reads what a server has left for its clients, such as api.url or token.
func (w *World) Noted(name string) string {
	w.t.Helper()
	return strings.TrimSpace(w.Read(filepath.Join(w.Data, "run", name)))
}

// Client talks to the world's intake. Unlike a command it starts none, and keeps no background server from exiting.
// So it needs Up or Serve, unless a job runs for as long as it is used.
func (w *World) Client() *client.Client {
	if w.deployment != nil {
		return new(*w.deployment.api)
	}
	return &client.Client{Server: "http://triplane", HTTP: &http.Client{Transport: w.transport}, Patience: w.Patience}
}

// socketTransport is shared by a world's clients, which would otherwise each leave a connection open.
func (w *World) socketTransport() *http.Transport {
	transport := &http.Transport{MaxIdleConnsPerHost: 128, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", w.Socket())
	}}
	w.t.Cleanup(transport.CloseIdleConnections)
	return transport
}
