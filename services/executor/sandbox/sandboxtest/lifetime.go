//go:build linux

package sandboxtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
)

// background starts a script, and returns once a process with the marker runs. The channel yields Run's error.
func (b testBox) background(script, marker string) <-chan error {
	ended := make(chan error, 1)
	go func() {
		_, err := b.Run(b.ctx, shell(script))
		ended <- err
	}()
	b.eventually("the command starts", func() bool { return b.subject.Running(marker) })
	return ended
}

// executorName is the argv[0] under which the test binary plays an executor.
const executorName = "sandboxtest-executor"

// playExecutor runs one long command, marked with its box's name, until the suite kills this process.
func playExecutor(subject Subject, dir, name string) {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // ends if the suite itself dies
		os.Exit(1)
	}()
	err := func() error {
		driver, err := subject.Open(dir)
		if err != nil {
			return err
		}
		spec := NewSpec(driver)
		spec.Name, spec.HeldUntil = name, func() time.Time { return time.Now().Add(2 * time.Second) }
		box, err := driver.Create(context.Background(), spec)
		if err != nil {
			return err
		}
		_, err = box.Run(context.Background(), shell(linger("in-"+name)))
		return err
	}()
	fmt.Fprintln(os.Stderr, "the executor's command ended:", err)
	os.Exit(1)
}

// abandon sends a signal to an executor in the middle of a command, which must then end by itself.
// After the executor's death a sweep must leave nothing.
func (f *fixture) abandon(signal syscall.Signal) {
	name := f.spec().Name
	executor := &exec.Cmd{Path: "/proc/self/exe", Args: []string{executorName, f.dir, name}, Stderr: os.Stderr}
	_, err := executor.StdinPipe()
	require.NoError(f, err)
	require.NoError(f, executor.Start())
	defer executor.Process.Kill() //nolint:errcheck // only matters if the case fails early
	f.eventually("the command starts", func() bool { return f.subject.Running("in-" + name) })

	require.NoError(f, executor.Process.Signal(signal))
	f.eventually("the command is killed", func() bool { return !f.subject.Running("in-" + name) })
	require.NoError(f, executor.Process.Kill())
	require.Error(f, executor.Wait())

	require.NotEmpty(f, f.subject.Remains(f.dir, name))
	next, err := f.subject.Open(f.dir)
	require.NoError(f, err)
	require.NoError(f, next.Sweep(f.ctx))
	assert.Empty(f, f.subject.Remains(f.dir, name))
}

var lifetimeCases = []testCase{
	{"a killed executor's box dies, and is swept", func(f *fixture) { f.abandon(syscall.SIGKILL) }},
	{"a frozen executor's box kills its processes", func(f *fixture) { f.abandon(syscall.SIGSTOP) }},
	{"a renewed lease keeps a command running", func(f *fixture) {
		spec := f.spec()
		spec.HeldUntil = func() time.Time { return time.Now().Add(2 * time.Second) }
		assert.Equal(f, "ok\n", f.create(spec).sh("sleep 2.2; echo ok"))
	}},
	{"the end of the lease is a fault, and nothing runs after it", func(f *fixture) {
		var lost atomic.Bool
		spec, marker := f.spec(), rand.Text()
		spec.HeldUntil = func() time.Time {
			if lost.Load() {
				return time.Time{}
			}
			return time.Now().Add(time.Hour)
		}
		b := f.create(spec)
		ended := b.background(linger(marker), marker)
		lost.Store(true)
		require.Error(f, <-ended)
		assert.False(f, f.subject.Running(marker))
		var output bytes.Buffer
		cmd := shell("echo ran")
		cmd.Stdout = &output
		_, err := b.Run(f.ctx, cmd)
		require.Error(f, err)
		assert.Empty(f, output.String())
	}},
	{"Destroy interrupts a command, and may be repeated", func(f *fixture) {
		b, marker := f.box(), rand.Text()
		ended := b.background(linger(marker), marker)
		require.NoError(f, b.Destroy(f.ctx))
		assert.False(f, f.subject.Running(marker))
		assert.Empty(f, f.subject.Remains(f.dir, b.name))
		require.Error(f, <-ended)
		require.NoError(f, b.Destroy(f.ctx))
		assert.Error(f, b.Changes(f.ctx, io.Discard))
	}},
	{"Sweep spares an open box", func(f *fixture) {
		b := f.box()
		require.NoError(f, f.driver.Sweep(f.ctx))
		assert.NotEmpty(f, f.subject.Remains(f.dir, b.name))
		assert.Equal(f, "ok\n", b.sh("echo ok"))
	}},
	{"a name is valid, and has one box at a time", func(f *fixture) {
		spec := f.spec()
		first := f.create(spec)
		_, err := f.driver.Create(f.ctx, spec)
		require.Error(f, err)
		first.sh("true")
		require.NoError(f, first.Destroy(f.ctx))
		f.create(spec).sh("true")
		spec.Name = "a/../" + rand.Text()
		assert.ErrorContains(f, f.refused(spec), "name")
	}},
	{"a cancelled Create leaves nothing", func(f *fixture) {
		var cancel context.CancelFunc
		f.ctx, cancel = context.WithCancel(f.ctx)
		defer cancel()
		assert.ErrorIs(f, f.refused(f.spec(func() (io.ReadCloser, error) {
			cancel()
			return layerOf(file("/workspace/a", "1"))()
		})), context.Canceled)
	}},
	{"many boxes at once leave nothing", func(f *fixture) {
		require.NoError(f, f.box().Destroy(f.ctx)) // whatever is made once is made by now
		defer goleak.VerifyNone(f, goleak.IgnoreCurrent())
		descriptors, prefix := f.descriptors(), f.spec().Name
		var group errgroup.Group
		group.SetLimit(8)
		for i := range 40 {
			group.Go(func() error {
				spec := f.spec()
				spec.Name = fmt.Sprint(prefix, "-", i)
				box, err := f.driver.Create(f.ctx, spec)
				if err != nil {
					return err
				}
				swept := f.driver.Sweep(f.ctx)
				result, err := box.Run(f.ctx, shell(fmt.Sprint("sleep 600 & exit ", i)))
				assert.Equal(f, i, result.ExitCode)
				return errors.Join(swept, err, box.Destroy(f.ctx))
			})
		}
		require.NoError(f, group.Wait())
		assert.Empty(f, f.subject.Remains(f.dir, prefix))
		assert.LessOrEqual(f, f.descriptors(), descriptors)
	}},
}

func (f *fixture) descriptors() int {
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(f, err)
	return len(entries)
}
