package e2e

import (
	"io"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestLogsFollowAJobLive(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	id := w.Submit(heldJob + "checks: [{name: unit, run: echo checked; echo warned >&2}]")
	follow := w.Start("logs", "-f", id)
	follow.Await("before\n")
	assert.Equal(t, "before\n", w.Run("logs", id).OK(), "without -f it gives what there is")

	w.Release()
	followed := follow.Wait()
	assert.Equal(t, "before\nafter\nchecked\n", followed.OK())
	assert.Contains(t, followed.Stderr, "warned\n")
	assert.Equal(t, "checked\n", w.Run("logs", id, "unit").OK())
}

func TestAPipeGetsPlainLines(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Repo("shop", shop)
	w.Write("job.yaml", shopFix)
	run := w.Run("run", "job.yaml")
	assert.Equal(t, "fixed\n", run.OK())
	assert.Regexp(t, `(?s)» step fix\n✓ fix succeeded.*» check unit\n✓ unit succeeded.*1 file changed.*sha256:`, run.Stderr)
	assert.NotRegexp(t, "[\x1b\r]", run.Stderr)
}

func TestATerminalGetsProgress(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("job.yaml", heldJob)
	keyboard, terminal, err := pty.Open()
	require.NoError(t, err)
	defer keyboard.Close()

	command := w.Command("run", "job.yaml")
	command.Stdin, command.Stdout, command.Stderr = terminal, terminal, terminal
	command.SysProcAttr.Setsid, command.SysProcAttr.Setctty = true, true
	run := w.Launch(command)
	require.NoError(t, terminal.Close())
	recorder := w.Program("cat")
	recorder.Stdin = keyboard
	screen := w.Launch(recorder)

	screen.Await("before")
	screen.Await("step held (") // the live line, with its clock
	_, err = io.WriteString(keyboard, "\x03")
	require.NoError(t, err)
	run.Wait().Exits(1)

	shown := screen.Wait().Stdout
	assert.Contains(t, shown, "\r\x1b[K", "the live line is erased")
	assert.Regexp(t, "\x1b\\[31mjob \\w+: "+string(events.Cancelled), shown)
}
