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
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

var lifetimeCases = []testCase{
	{"a renewed lease keeps a command running", func(f *fixture) {
		const lease = 7 * time.Second // an executor's own, since a busy machine can make a renewal seconds late
		spec := f.spec()
		spec.HeldUntil = func() time.Time { return time.Now().Add(lease) }
		assert.Equal(f, "ok\n", f.create(spec).sh("sleep 7.2; echo ok"))
	}},
	{"the end of the lease is a fault, and nothing runs after it", func(f *fixture) {
		var lost atomic.Bool
		spec := f.spec()
		spec.HeldUntil = func() time.Time {
			if lost.Load() {
				return time.Time{}
			}
			return time.Now().Add(time.Hour)
		}
		b := f.watched(spec)
		ended := b.background()
		lost.Store(true)
		require.Error(f, <-ended)
		b.awaitDeath()
		var output bytes.Buffer
		cmd := shell("echo ran")
		cmd.Stdout = &output
		_, err := b.Run(f.ctx, cmd)
		require.Error(f, err)
		assert.Empty(f, output.String())
	}},
	{"Destroy interrupts a command, and may be repeated", func(f *fixture) {
		b := f.watched(f.spec())
		ended := b.background()
		require.NoError(f, b.Destroy(f.ctx))
		b.awaitDeath()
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
}

// soleCases change or count what belongs to the whole process.
var soleCases = []testCase{
	{"the environment is the image's and the command's", func(f *fixture) {
		f.Setenv("HOST_SECRET", "1")
		out := f.box().run(sandbox.Command{Argv: []string{"env"}, Dir: "/", Env: map[string]string{"A": "b=\xff", "LANG": "C"}})
		if f.subject.Remote != nil { // its image has variables of its own, such as those that name its firewall's CA
			assert.NotContains(f, out.stdout, "HOST_SECRET")
			out.stdout = strings.Join(regexp.MustCompile("(?m)^(A|HOME|LANG|PATH|PWD|SHLVL|SUDO_.*|USER|_)=.*\n").FindAllString(out.stdout, -1), "")
		}
		assert.Regexp(f, "^A=b=.\nHOME=/tmp/home\nLANG=C\nPATH=[^\n]+\n$", out.stdout)
		assert.Contains(f, out.stdout, "\xff")
	}},
	{"many boxes at once leave nothing", func(f *fixture) {
		require.NoError(f, f.box().Destroy(f.ctx)) // whatever is made once is made by now
		defer goleak.VerifyNone(f, goleak.IgnoreCurrent())
		descriptors, prefix := f.descriptors(), f.spec().Name
		var group errgroup.Group
		boxes := 12
		if f.driver.Profile().Isolation == contract.MicroVM && f.subject.Remote == nil {
			boxes = 4 // each is booted by an emulator, and the other local drivers crowd the code that they all share
		}
		group.SetLimit(boxes / 2)
		for i := range boxes {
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
		if r := f.subject.Remote; r != nil {
			// A connection closes a moment after it is told to.
			f.eventually("the connections close", func() bool { r.HangUp(); return f.descriptors() <= descriptors })
			return
		}
		assert.LessOrEqual(f, f.descriptors(), descriptors)
		assert.Empty(f, descendants(os.Getpid()))
	}},
}

func (f *fixture) descriptors() int {
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(f, err)
	return len(entries)
}
