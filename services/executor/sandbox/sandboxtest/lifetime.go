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
	{"a box, and the next of its name", func(f *fixture) {
		// An executor's own lease, since a busy machine can make a renewal seconds late.
		var lease atomic.Int64
		lease.Store(int64(7 * time.Second))
		spec := f.spec()
		spec.HeldUntil = func() time.Time { return time.Now().Add(time.Duration(lease.Load())) }
		first := f.watched(spec)
		first.share([]sharedCase{{"a renewed lease keeps a command running", func(b testBox) {
			assert.Equal(b, "ok\n", b.sh("sleep 7.2; echo ok"))
		}}})
		lease.Store(int64(time.Hour))
		first.share(heldCases)
		require.NoError(f, first.Destroy(f.ctx))

		f.watched(spec).share([]sharedCase{{"the name is free again", func(b testBox) {
			b.sh("true")
		}}, {"the end of the lease is a fault, and nothing runs after it", func(b testBox) {
			ended := b.background()
			lease.Store(int64(-time.Hour))
			require.Error(b, <-ended)
			b.awaitDeath()
			var output bytes.Buffer
			cmd := shell("echo ran")
			cmd.Stdout = &output
			_, err := b.Run(b.ctx, cmd)
			require.Error(b, err)
			assert.Empty(b, output.String())
		}}})
	}},
	{"a name is valid", func(f *fixture) {
		spec := f.spec()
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

// heldCases end with the end of their box.
var heldCases = []sharedCase{
	{"Sweep spares an open box", func(b testBox) {
		require.NoError(b, b.driver.Sweep(b.ctx))
		assert.NotEmpty(b, b.subject.Remains(b.dir, b.name))
		assert.Equal(b, "ok\n", b.sh("echo ok"))
	}},
	{"a name has one box at a time", func(b testBox) {
		spec := b.spec()
		spec.Name = b.name
		_, err := b.driver.Create(b.ctx, spec)
		require.Error(b, err)
		b.sh("true")
	}},
	{"Destroy interrupts a command, and may be repeated", func(b testBox) {
		ended := b.background()
		require.NoError(b, b.Destroy(b.ctx))
		b.awaitDeath()
		assert.Empty(b, b.subject.Remains(b.dir, b.name))
		require.Error(b, <-ended)
		require.NoError(b, b.Destroy(b.ctx))
		assert.Error(b, b.Changes(b.ctx, io.Discard))
	}},
}

func checkEnvironment(b testBox) {
	out := b.run(sandbox.Command{Argv: []string{"env"}, Dir: "/", Env: map[string]string{"A": "b=\xff", "LANG": "C"}})
	if b.subject.Remote != nil { // its image has variables of its own, such as those that name its firewall's CA
		assert.NotContains(b, out.stdout, "HOST_SECRET")
		out.stdout = strings.Join(regexp.MustCompile("(?m)^(A|HOME|LANG|PATH|PWD|SHLVL|SUDO_.*|USER|_)=.*\n").FindAllString(out.stdout, -1), "")
	}
	assert.Regexp(b, "^A=b=.\nHOME=/tmp/home\nLANG=C\nPATH=[^\n]+\n$", out.stdout)
	assert.Contains(b, out.stdout, "\xff")
}

// soleCases change or count what belongs to the whole process.
var soleCases = []testCase{
	{"one box, and then many at once, leave nothing", func(f *fixture) {
		f.Setenv("HOST_SECRET", "1")
		first := f.box()
		first.share([]sharedCase{{"the environment is the image's and the command's", checkEnvironment}})
		require.NoError(f, first.Destroy(f.ctx)) // whatever is made once is made by now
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
