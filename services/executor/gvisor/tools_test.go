//go:build tools && linux && (amd64 || arm64)

package gvisor_test

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// bash returns all the output of a script, whether or not it fails.
func bash(t *testing.T, box sandbox.Box, script string) string {
	t.Helper()
	var output bytes.Buffer
	_, err := box.Run(t.Context(), sandbox.Command{Argv: []string{"bash", "-c", script}, Dir: sandbox.Workspace, Stdout: &output, Stderr: &output})
	require.NoError(t, err)
	return output.String()
}

func TestToolCommandsRunOnGVisorsKernel(t *testing.T) {
	box := create(t, subject)
	assert.Contains(t, bash(t, box, "dmesg"), "Starting gVisor")
	assert.Equal(t, "no\nyes\n", bash(t, box, "for p in /triplane/in .; do test -w $p && echo yes || echo no; done"))
}

func TestToolTracingLeavesSignalsAlone(t *testing.T) {
	assert.Equal(t, "stopped\ncaught\n7\n", bash(t, create(t, subject), `
		bash -c 'trap "echo caught; exit 7" USR1; kill -STOP $$; : >continued; while :; do sleep 0.01; done' &
		until grep -q stop /proc/$!/status && grep -q stop /proc/$!/status; do :; done
		test -e continued || echo stopped
		until test -e continued; do kill -CONT $!; done
		kill -USR1 $!; wait $!; echo $?`))
}

// The pauses sweep over a child's start, at which it is stopped. One that misses its signal sleeps until it is killed.
func TestToolASignalReachesAProcessThatIsStopped(t *testing.T) {
	assert.Equal(t, "151\n", bash(t, create(t, subject), `timeout -s KILL 240 sh -c '
		for pause in $(seq 0 6 900); do
			sleep 600 & n=0; while [ $n -lt $pause ]; do n=$((n+1)); done
			kill $!; wait $!; echo $?
		done' 2>/dev/null | grep -c 143`))
}

// Such a child could be traced by its parent, which would then answer for the processes and programs that it starts.
func TestToolNoChildSlipsTheWarden(t *testing.T) {
	script := fmt.Sprintf(`perl -e 'syscall(%d, %d, 0, 0, 0, 0) < 0 and print $!'`, unix.SYS_CLONE, unix.CLONE_UNTRACED|int(unix.SIGCHLD))
	assert.Equal(t, "Operation not permitted", bash(t, create(t, subject), script))
}

func TestToolAProgramThatIsPrivateStillServesAsWarden(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	require.NoError(t, os.Chmod(self, 0o700))
	defer func() { require.NoError(t, os.Chmod(self, 0o755)) }()
	assert.Equal(t, "ok\n", bash(t, create(t, subject), "echo ok"))
}
