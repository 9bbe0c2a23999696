//go:build linux && (amd64 || arm64)

package gvisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/gvisor/warden"
	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// kernel is the one runsc in which all the started commands of an open box run. It lasts until they are all
// killed, or a limit ends it. The next command then boots another.
type kernel struct {
	runsc  guest.Child
	line   *os.File
	remote *guest.Remote
	// lost kills it if need be, and says why it ended.
	lost func() error
}

// Spawn implements [jail.Deputy].
func (d *deputy) Spawn(ctx context.Context, launch jail.Launcher, program guest.Program, stdout, stderr io.Writer) (sandbox.Process, error) {
	if d.kernel != nil && d.kernel.remote.Ended() {
		_ = d.kernel.lost() // its own commands have been told
		d.kernel = nil
	}
	if d.kernel == nil {
		var err error
		if d.kernel, err = d.boot(launch); err != nil {
			return nil, err
		}
	}
	p, err := d.kernel.remote.Spawn(ctx, program, stdout, stderr)
	if err != nil {
		return nil, d.kernel.explain(err)
	}
	return resident{Process: p, kernel: d.kernel}, nil
}

func (d *deputy) boot(launch jail.Launcher) (*kernel, error) {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	k := &kernel{}
	k.runsc, err = launch.Start(func(c jail.Command) (pid int, err error) {
		c.Files = []uintptr{1: null.Fd(), 2: null.Fd()}
		pid, k.line, err = d.startRunsc(c, true)
		return pid, err
	})
	if err != nil {
		return nil, err
	}
	var failure string
	k.lost = sync.OnceValue(func() error {
		k.line.Close()
		// A warden ends with its line, and runsc then notes any error. Only a broken one needs more.
		const lastWords = 2 * time.Second
		defer time.AfterFunc(lastWords, k.runsc.Kill).Stop()
		result, _ := k.runsc.Wait()
		launch.Outside(func() { failure = cmp.Or(failure, lastLogged()) })
		return fmt.Errorf("%w: %s", guest.ErrKernelLost, cmp.Or(failure, fmt.Sprint("runsc ended with code ", result.ExitCode)))
	})
	const longestBoot = 2 * time.Minute
	_ = k.line.SetDeadline(time.Now().Add(longestBoot))
	if err = (warden.Order{Open: true, Processes: d.Resources.Processes, Listed: len(d.Commands) > 0}).Send(k.line); err == nil {
		failure, err = warden.Ready(k.line)
	}
	if err != nil || failure != "" {
		return nil, k.lost()
	}
	_ = k.line.SetDeadline(time.Time{})
	k.remote = guest.NewRemote(k.line, time.Now) // the agent keeps the lease
	return k, nil
}

// explain keeps the loss of a kernel from passing for that of the agent.
func (k *kernel) explain(err error) error {
	if errors.Is(err, guest.ErrLost) {
		return k.lost()
	}
	return err
}

// resident is a process in such a kernel.
type resident struct {
	sandbox.Process
	kernel *kernel
}

func (r resident) Wait() (sandbox.Result, error) {
	result, err := r.Process.Wait()
	return result, r.kernel.explain(err)
}
