//go:build linux

package standin

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/triplane-run/triplane/e2e/vercel/standin/firewall"
	"github.com/triplane-run/triplane/e2e/vercel/standin/vm"
)

// guest is the live side of a session. It never takes the server's lock.
type guest struct {
	id     string
	config vm.Config
	env    map[string]string
	wall   *firewall.Firewall
	// over is closed as the VM ends.
	over chan struct{}

	mu      sync.Mutex
	machine *vm.Machine
	started []*command
}

// booted returns the machine, and boots it if this is its first use.
func (g *guest) booted() (_ *vm.Machine, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.halted() {
		return nil, errStopped
	}
	if g.machine == nil {
		g.machine, err = vm.Boot(g.config)
	}
	return g.machine, err
}

func (g *guest) start(c vm.Command, stdout, stderr io.Writer) (*vm.Process, error) {
	machine, err := g.booted()
	if err != nil {
		return nil, err
	}
	env := map[string]string{}
	maps.Copy(env, g.env)
	maps.Copy(env, c.Env)
	c.Env = env
	process, err := machine.Start(c, stdout, stderr)
	if errors.Is(err, vm.ErrStopped) {
		return nil, errStopped
	} else if err != nil {
		return nil, badRequest("The command could not start: %v", err)
	}
	return process, nil
}

// do runs a script of the server's own as the default user, and returns its output.
func (g *guest) do(input []byte, script string, args ...string) (out []byte, exitCode int, err error) {
	var stdout, stderr bytes.Buffer
	process, err := g.start(vm.Command{
		Argv: append([]string{"/bin/sh", "-ec", script, "sh"}, args...), Dir: "/", Env: map[string]string{"PATH": "/usr/bin:/bin"},
	}, &stdout, &stderr)
	if err != nil {
		return nil, 0, err
	}
	_, _ = process.Stdin.Write(input) // a script that stops reading has failed
	process.Stdin.Close()
	if exitCode, err = process.Wait(); err != nil {
		return nil, 0, errStopped
	} else if exitCode != 0 {
		return nil, exitCode, badRequest("%s", bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.Bytes(), 0, nil
}

// resolve makes a path absolute, each part counting from the one before it, and the first from the session's folder.
func (g *guest) resolve(parts ...string) string {
	at := g.config.Cwd
	for _, part := range parts {
		if path.IsAbs(part) {
			at = ""
		}
		at = path.Join(at, part)
	}
	return at
}

func (g *guest) commands() []*command {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.started)
}

// halt kills the VM, and returns the processor time that it used. Its commands' output is lost.
func (g *guest) halt() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.halted() {
		return 0
	}
	close(g.over)
	if g.started = nil; g.machine == nil {
		return 0
	}
	return g.machine.Stop()
}

func (g *guest) halted() bool {
	select {
	case <-g.over:
		return true
	default:
		return false
	}
}
