// Package open works in open jobs as a person, a program and an agent would, against the built binary.
package open

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func TestMain(m *testing.M) { harness.Main(m) }

// box is an open job, and the world in which it was opened.
type box struct {
	*harness.World
	id string
}

func up(t *testing.T) *harness.World {
	w := harness.New(t)
	w.Up()
	return w
}

func open(w *harness.World, args ...string) box {
	return box{w, strings.TrimSpace(w.Run(append([]string{"sandbox", "open"}, args...)...).OK())}
}

// command prepares a sandbox command about the box.
func (b box) command(verb string, args ...string) *exec.Cmd {
	return b.Command(slices.Concat([]string{"sandbox", verb, b.id}, args)...)
}

func (b box) do(verb string, args ...string) harness.Result {
	return b.Launch(b.command(verb, args...)).Wait()
}

// fed is do with something on stdin.
func (b box) fed(input, verb string, args ...string) harness.Result {
	command := b.command(verb, args...)
	command.Stdin = strings.NewReader(input)
	return b.Launch(command).Wait()
}

func script(text string, flags ...string) []string { return append(flags, "--", "sh", "-c", text) }

func (b box) sh(text string, flags ...string) harness.Result {
	return b.do("exec", script(text, flags...)...)
}

// detach returns the number of a command that runs in the background, once it has printed ready.
func (b box) detach(text string, flags ...string) string {
	number := strings.TrimSpace(b.sh(text, append(flags, "-d")...).OK())
	b.Eventually("the command is ready", func() bool { return strings.Contains(b.do("output", number).Stdout, "ready") })
	return number
}

func (b box) status() events.Status {
	return harness.JSON[events.Status](b.Run("status", b.id, "--json"))
}

// awaitListed is AwaitListed by commands, which unlike a client start a background server again.
func (b box) awaitListed() {
	revision := b.status().Revision
	b.Eventually("the list has caught up with "+b.id, func() bool {
		return slices.ContainsFunc(harness.JSON[[]events.Status](b.Run("list", "--json")), func(s events.Status) bool {
			return s.ID == b.id && s.Revision >= revision
		})
	})
}

func (b box) commands() []events.CommandStatus {
	return harness.JSON[[]events.CommandStatus](b.do("ps", "-a", "--json"))
}

// holds lists what the world's jobs have besides their stored files. One that is stopped has nothing.
func (b box) holds() []string {
	return slices.DeleteFunc(b.Leaks(), func(leak string) bool { return strings.HasPrefix(leak, "file blobs/") })
}

// sent returns the commands in a job's trace.
func sent(e *harness.Evidence) (commands []events.CommandStatus) {
	for _, line := range harness.Lines[receipt.TraceLine](e, receipt.TraceFile) {
		if line.Sent != nil {
			commands = append(commands, *line.Sent)
		}
	}
	return commands
}

func requireRefused(t *testing.T, err error, code events.Code) {
	t.Helper()
	var refusal *events.Error
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, code, refusal.Code, refusal.Message)
}
