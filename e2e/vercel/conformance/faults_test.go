//go:build tools && linux

package conformance_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/vercel/standin"
	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

func TestToolAReplacedVMIsAFault(t *testing.T) {
	w := newWorld(t, standin.Options{})
	box := w.create(w.spec())
	_, err := box.Run(t.Context(), script("echo up; sleep 600", writerFunc(func([]byte) { assert.NoError(t, w.ReplaceVM(box.Origin().Sandbox)) })))
	require.ErrorIs(t, err, vercelapi.ErrStopped)
	require.ErrorIs(t, box.Changes(t.Context(), io.Discard), vercelapi.ErrStopped, "the new VM's empty disk is no checkpoint")
	for _, r := range w.sent(standin.OpRun) {
		assert.Contains(t, r.Path, box.Origin().VM)
	}
	require.NoError(t, box.Destroy(t.Context()))
	assert.Empty(t, w.Remains())
}

func TestToolACommandRunsOnce(t *testing.T) {
	w := newWorld(t, standin.Options{})
	box := w.create(w.spec())
	counts := func(r standin.Request) bool { return bytes.Contains(r.Body, []byte("printf x")) }
	for _, kind := range []standin.Kind{standin.FailAfter, standin.DropAnswer, standin.DropBefore, standin.CutStream} {
		fault := w.Inject(standin.Fault{Kind: kind, Op: standin.OpRun, If: counts})
		w.sh(box, "printf x >>count")
		assert.Equal(t, 1, fault.Fired())
	}
	// A request that was given up for lost may arrive after all.
	var late vercelapi.CommandRequest
	for _, r := range w.sent(standin.OpRun) {
		if counts(r) {
			require.NoError(t, json.Unmarshal(r.Body, &late))
		}
	}
	_, err := w.api.VM(box.Origin().VM).Run(t.Context(), late, nil, nil)
	require.NoError(t, err)
	assert.Equal(t, "xxxx", w.sh(box, "cat count"))
}

func TestToolACommandOutlivesAnOutage(t *testing.T) {
	w := newWorld(t, standin.Options{LongestAnswer: 300 * time.Millisecond})
	w.Options.Grace = time.Minute
	spec := w.spec()
	spec.HeldUntil = func() time.Time { return time.Now().Add(time.Second) }
	box := w.create(spec)
	var output strings.Builder
	const failures = 24 // a try asks for the logs, and then for the command's state
	outage := w.Inject(standin.Fault{Kind: standin.FailBefore, Times: failures, If: func(r standin.Request) bool {
		return r.Op == standin.OpLogs || r.Op == standin.OpGetCommand
	}})
	result, err := box.Run(t.Context(), script("echo 1; sleep 1.5; echo 2", &output))
	require.NoError(t, err)
	assert.Equal(t, failures, outage.Fired())
	assert.Zero(t, result.ExitCode)
	assert.Equal(t, "1\n2\n", output.String())
}

func TestToolAVMThatIsCutOffEndsItsCommands(t *testing.T) {
	w := newWorld(t, standin.Options{})
	w.Options.Grace = time.Second
	spec := w.spec()
	spec.HeldUntil = func() time.Time { return time.Now().Add(time.Second) }
	_, err := w.create(spec).Run(t.Context(), script("echo up; sleep 600", writerFunc(func([]byte) {
		w.Inject(standin.Fault{Kind: standin.FailBefore, Op: standin.OpRun, Every: 1})
	})))
	require.ErrorIs(t, err, guest.ErrLeaseEnded)
}

func TestToolAVMLivesOnlyAsLongAsItsExecutorAsks(t *testing.T) {
	w := newWorld(t, standin.Options{})
	var lost atomic.Bool
	spec := w.spec()
	spec.HeldUntil = func() time.Time {
		if lost.Load() {
			return time.Time{}
		}
		return time.Now().Add(time.Hour)
	}
	w.Options.Reserve = 8 * time.Second // a stall of four fifths of it would end the VM
	box := w.create(spec)
	w.sh(box, "sleep 8.5")
	lost.Store(true)
	require.Eventually(t, func() bool { return len(w.Remains()) == 1 }, time.Minute, 20*time.Millisecond, "Vercel stops the VM by itself")
	session, err := w.api.VM(box.Origin().VM).Session(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "timeout", session.StopReason)
}

func TestToolOnlyItsOwnSandboxesAreDeleted(t *testing.T) {
	w := newWorld(t, standin.Options{})
	spec := w.spec()
	spec.Owner = owner
	name := vercelapi.Owner(owner).Name(spec.Name)
	theirs := func() {
		_, err := w.api.Create(t.Context(), vercelapi.CreateRequest{Name: name})
		require.NoError(t, err)
	}
	theirs()
	_, err := w.driver().Create(t.Context(), spec)
	require.ErrorIs(t, err, vercelapi.ErrNameTaken)
	assert.Empty(t, w.journal())
	assert.Contains(t, w.Remains(), "sandbox "+name)
	require.NoError(t, w.api.Delete(t.Context(), name))

	// What cannot be deleted stays in the journal, until a sweep has seen it go.
	lostAnswer := w.Inject(standin.Fault{Kind: standin.DropAnswer, Op: standin.OpCreate})
	box := w.create(spec)
	assert.Equal(t, 1, lostAnswer.Fired())
	down := w.Inject(standin.Fault{Kind: standin.FailBefore, Op: standin.OpDelete, Every: 1})
	require.Error(t, box.Destroy(t.Context()))
	require.Error(t, w.driver().Sweep(t.Context()))
	assert.Len(t, w.journal(), 1)
	down.Remove()

	other := w.target
	other.Account.Project.Value = standin.OtherProject
	elsewhere, err := other.open(other.client(), w.dir)
	require.NoError(t, err)
	require.ErrorContains(t, elsewhere.Sweep(t.Context()), standin.Project, "that it is not in another project confirms nothing")

	require.NoError(t, w.api.Delete(t.Context(), name))
	theirs()
	require.NoError(t, w.driver().Sweep(t.Context()))
	assert.Empty(t, w.journal())
	assert.Contains(t, w.Remains(), "sandbox "+name)
}

func TestToolACreateThatIsCancelledOnItsWayLeavesNothing(t *testing.T) {
	w := newWorld(t, standin.Options{})
	for _, op := range []standin.Op{standin.OpCreate, standin.OpWrite, standin.OpLogs} {
		ctx, cancel := context.WithCancel(t.Context())
		fault := w.Inject(standin.Fault{Kind: standin.DropAnswer, Op: op, If: func(standin.Request) bool { cancel(); return true }})
		_, err := w.driver().Create(ctx, w.spec())
		require.ErrorIs(t, err, context.Canceled, op)
		assert.Empty(t, w.Remains())
		fault.Remove()
	}
}

// It fills gibibytes, so only `make test-vercel` runs it.
func TestFullMemorySparesTheVM(t *testing.T) {
	w := newWorld(t, standin.Options{})
	spec := w.spec()
	spec.Resources.Disk = 4 * spec.Resources.Memory
	box := w.create(spec)
	for text, want := range map[string]sandbox.Result{
		"head -c 2G /dev/zero >/tmp/big":                     {ExitCode: 1, OutOfMemory: true, OutOfDisk: true},
		"head -c 2500M /dev/zero | tail -c 2500M >/dev/null": {ExitCode: 137, OutOfMemory: true},
	} {
		result, err := box.Run(t.Context(), script(text, io.Discard))
		require.NoError(t, err)
		want.CPU = result.CPU
		assert.Equal(t, want, result, text)
		w.sh(box, "rm -f /tmp/big")
	}
}
