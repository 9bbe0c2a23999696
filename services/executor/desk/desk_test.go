package desk_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/desk"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/spool"
)

// office is a desk on a clock of its own, so that a wait in vain takes no time.
type office struct {
	*desk.Desk
	t *testing.T
}

func inOffice(t *testing.T, test func(*testing.T, office)) {
	synctest.Test(t, func(t *testing.T) {
		o := office{desk.New(), t}
		defer o.Close()
		test(t, o)
	})
}

func (o office) patience() context.Context {
	ctx, cancel := context.WithTimeout(o.t.Context(), work.TailWait)
	o.t.Cleanup(cancel)
	return ctx
}

func brief(revision int, numbers ...int) work.Brief {
	b := work.Brief{Revision: revision}
	for _, n := range numbers {
		b.Sent, b.Commands = n, append(b.Commands, events.CommandStatus{Number: n, By: "sender", Command: events.Command{Exec: &events.Exec{Input: true}}})
	}
	return b
}

func (o office) take() *desk.Command {
	return o.Take(o.patience(), func() *spool.Spool { return spool.New(o.t.TempDir(), contract.MiB) })
}

func (o office) start(n int) *desk.Command {
	o.Hear(brief(n, n))
	o.Enforced(n)
	return o.take()
}

func TestACommandStartsOnceAndOnlyUnderItsNetwork(t *testing.T) {
	inOffice(t, func(t *testing.T, o office) {
		o.Hear(brief(5, 1, 2))
		o.Hear(brief(4, 1))
		require.Nil(t, o.take())
		assert.False(t, o.Settle(o.patience(), work.Settle{Revision: 5}).Done)
		o.Enforced(5)
		assert.True(t, o.Settle(o.patience(), work.Settle{Revision: 5}).Done)
		assert.Equal(t, 1, o.take().Number)
		assert.Equal(t, 2, o.take().Number)
		o.Hear(brief(6, 1, 2))
		o.Enforced(6)
		require.Nil(t, o.take())

		stopping := brief(7, 3)
		stopping.Opening.Stopping = true
		o.Hear(stopping)
		o.Enforced(7)
		require.Nil(t, o.take())
	})
}

func TestASandboxIsNotIdleOnceACommandHasCome(t *testing.T) {
	inOffice(t, func(t *testing.T, o office) {
		o.Touch()
		seen := o.State()
		time.Sleep(time.Second)
		c := o.start(1)
		assert.False(t, o.HoldIfIdle(seen.Active))
		assert.True(t, o.State().Busy)
		c.Finish(events.CommandEnd{})
		assert.False(t, o.State().Busy)
		assert.True(t, o.HoldIfIdle(o.State().Active))
		assert.Nil(t, o.start(2), "it is left to the next sandbox")
	})
}

func TestTheEndComesWithTheLastOutputAndStaysUntilItIsLogged(t *testing.T) {
	inOffice(t, func(t *testing.T, o office) {
		assert.Equal(t, work.Seen{}, o.Watch(o.patience(), work.Watch{Number: 2, Wait: true}), "its brief may yet come")
		c := o.start(2)
		assert.True(t, o.Watch(o.patience(), work.Watch{Number: 1, Wait: true}).Gone)
		long := strings.Repeat("x", 300<<10)
		_, _ = io.WriteString(c.Stdout, long)
		_, _ = io.WriteString(c.Stderr, "oops")
		c.Finish(events.CommandEnd{ExitCode: new(3)})

		first := o.Watch(o.patience(), work.Watch{Number: 2})
		require.Nil(t, first.End)
		rest := o.Watch(o.patience(), work.Watch{Number: 2, Stdout: int64(len(first.Stdout)), Stderr: 2})
		assert.Equal(t, long, string(first.Stdout)+string(rest.Stdout))
		assert.Equal(t, "ps", string(rest.Stderr))
		assert.Equal(t, 3, *rest.End.ExitCode)

		batch, _ := o.Due(o.patience())
		assert.False(t, o.Watch(o.patience(), work.Watch{Number: 2}).Gone)
		o.Logged(batch)
		assert.True(t, o.Watch(o.patience(), work.Watch{Number: 2}).Gone)
	})
}

func TestACommandIsSavedOnlyByACheckpointThatBeganAfterItsEnd(t *testing.T) {
	inOffice(t, func(t *testing.T, o office) {
		c := o.start(2)
		earlier := o.Batch(true)
		c.Finish(events.CommandEnd{})
		o.Logged(earlier)
		ends, _ := o.Due(o.patience())
		require.False(t, ends.Save)
		o.Logged(ends)
		assert.Equal(t, work.Settled{}, o.Settle(o.patience(), work.Settle{Save: 2}))

		later, _ := o.Due(o.patience())
		o.Logged(later)
		assert.True(t, o.Settle(o.patience(), work.Settle{Save: 2}).Done)
		assert.True(t, o.Settle(o.patience(), work.Settle{Save: 1}).Gone, "it ran in another sandbox")
	})
}

// reader is a process whose input is a pipe.
type reader struct {
	sandbox.Process
	input *io.PipeWriter
}

func (r reader) Write(p []byte) (int, error) { return r.input.Write(p) }
func (r reader) Close() error                { return r.input.Close() }

func TestInputIsTakenOnceAndNoFasterThanItIsRead(t *testing.T) {
	inOffice(t, func(t *testing.T, o office) {
		r, w := io.Pipe()
		c := o.start(1)
		c.Attach(reader{input: w})
		give := func(by string, offset int64, data string, end bool) work.Taken {
			return o.Give(o.patience(), work.Input{Number: 1, By: by, Offset: offset, Data: []byte(data), End: end})
		}
		assert.Equal(t, events.Forbidden, give("another", 0, "ab", false).Refusal.Code)
		assert.Equal(t, events.Conflict, give("sender", 1, "b", false).Refusal.Code)
		assert.Equal(t, work.Taken{Offset: 2}, give("sender", 0, "ab", false))
		assert.Equal(t, work.Taken{Offset: 2, Again: true}, give("sender", 2, "cd", false))

		read := make(chan []byte, 1)
		go func() {
			all, _ := io.ReadAll(r)
			read <- all
		}()
		assert.Equal(t, work.Taken{Offset: 4}, give("sender", 0, "abcd", false))
		assert.Equal(t, work.Taken{Offset: 5}, give("sender", -1, "e", true))
		assert.Equal(t, work.Taken{Offset: 5}, give("sender", 4, "e", true))
		assert.Equal(t, events.Conflict, give("sender", 5, "f", false).Refusal.Code)
		assert.Equal(t, "abcde", string(<-read))
		c.Finish(events.CommandEnd{})
		assert.Equal(t, events.BlobOf([]byte("abcde")), o.Watch(o.patience(), work.Watch{Number: 1}).End.Input)
	})
}
