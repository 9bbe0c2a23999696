package open

import (
	"crypto/rand"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func pipe(t *testing.T) (w, r *os.File) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { r.Close(); w.Close() })
	return w, r
}

func write(t *testing.T, w io.Writer, text string) {
	_, err := io.WriteString(w, text)
	require.NoError(t, err)
}

func noise(size int) string {
	data := make([]byte, size)
	rand.Read(data)
	return string(data)
}

func TestStreamsAndExitCodesComeThrough(t *testing.T) {
	t.Parallel()
	b := open(up(t))
	result := b.sh(`printf 'out\0\377'; printf 'err' >&2; exit 7`).Exits(7)
	assert.Equal(t, []string{"out\x00\xff", "err"}, []string{result.Stdout, result.Stderr})
	assert.Equal(t, "[a b][][-x]", b.do("exec", "--", "printf", "[%s]", "a b", "", "-x").OK())
	assert.Equal(t, "/tmp 1=2\n", b.sh("echo $PWD $A", "--cwd", "/tmp", "-e", "A=1=2").OK())
	b.do("exec", "--", "no-such-program").Exits(127)
	assert.Equal(t, "/workspace\n", b.do("exec", "pwd").OK())
	assert.Contains(t, b.do("exec", "ls", "-d").Exits(2).Stderr, "put -- before")
	b.sh("kill -KILL $$").Exits(137)
	b.sh("sleep 800", "--timeout", "100ms").Exits(124)
	b.do("exec", "--", "echo", "\xff").Exits(2)

	data := noise(3 << 20)
	assert.Equal(t, events.BlobOf([]byte(data)), events.BlobOf([]byte(b.fed(data, "exec", "-i", "--", "cat").OK())))
	assert.Equal(t, data[:5], b.fed(data, "exec", "-i", "--", "head", "-c5").OK(), "a command need not read it all")
	assert.Empty(t, b.fed("unasked", "exec", "--", "cat").OK())
	assert.Equal(t, "42\n", b.fed("x=42\necho $x\nexit 3\n", "shell").Exits(3).Stdout)

	type document struct {
		ExitCode int `json:"exit_code"`
		Stdout   string
		Stderr   []byte `json:"stderr_base64"`
		Saved    bool
	}
	assert.Equal(t, document{4, "out\n", []byte{0xff}, true}, harness.JSON[document](b.sh(`echo out; printf '\377' >&2; exit 4`, "--json").Exits(4)))

	assert.Equal(t, "y", b.Sh(".", "triplane sandbox exec "+b.id+" -- yes | head -1"))
	b.Eventually("a command that nobody reads has ended", func() bool { return b.do("ps", "--json").OK() == "[]\n" })
}

func TestACommandInTheBackground(t *testing.T) {
	t.Parallel()
	b := open(up(t))
	number := b.detach("echo ready; echo warned >&2; read line; echo got $line; exit 5", "-i")
	assert.Regexp(t, `\n`+number+` +running .*read line`, b.do("ps").OK())
	assert.Equal(t, "beside\n", b.sh("echo beside").OK())
	b.Eventually("its stderr has come too", func() bool { return strings.Contains(b.do("output", number).Stderr, "warned") })
	polled := b.do("output", number, "--stdout-from", "2", "--stderr-from", "4").Exits(3)
	assert.Equal(t, []string{"ady\n", "ed\n"}, []string{polled.Stdout, polled.Stderr})

	watcher := b.Launch(b.command("attach", number))
	watcher.Await("ready")
	watcher.Signal(syscall.SIGINT)
	watcher.Wait().Exits(130)
	assert.Equal(t, "got this\n", b.fed("this\n", "attach", number, "-i", "--stdout-from", "6").Exits(5).Stdout)

	server := b.detach("echo ready; exec sleep 800")
	b.do("attach", server, "-i").Exits(2)
	b.do("attach", "99").Exits(2)
	b.do("stop").OK()
	assert.Equal(t, "ready\n", b.do("attach", server).Exits(125).Stdout)
	stored := b.do("output", number, "--stdout-from", "6", "--stderr-from", "99").Exits(5)
	assert.Equal(t, []string{"got this\n", ""}, []string{stored.Stdout, stored.Stderr})
	assert.Equal(t, events.ForCommand, b.status().WaitingFor, "reading resumes nothing")
}

func TestSignals(t *testing.T) {
	t.Parallel()
	b := open(up(t))
	const trapping = "trap 'echo caught; exit 6' INT USR1; echo ready; sleep 800 & wait"
	first := b.detach(trapping)
	b.do("kill", first, "-s", "NOTHING").Exits(2)
	b.do("kill", first, "-s", "USR1").OK()
	assert.Equal(t, "ready\ncaught\n", b.do("attach", first).Exits(6).Stdout)
	assert.Contains(t, b.do("kill", first).Exits(2).Stderr, "has ended")

	interrupted := b.Launch(b.command("exec", script(trapping)...))
	interrupted.Await("ready")
	interrupted.Signal(syscall.SIGINT)
	assert.Equal(t, "ready\ncaught\n", interrupted.Wait().Exits(6).Stdout)

	deaf := b.Launch(b.command("exec", script("trap 'echo ignored' INT; echo ready; while :; do sleep 800 & wait; done")...))
	deaf.Await("ready")
	deaf.Signal(syscall.SIGINT)
	deaf.Await("ignored")
	deaf.Signal(syscall.SIGINT)
	assert.Contains(t, deaf.Wait().Exits(130).Stderr, "sandbox attach "+b.id+" 3")
	b.do("kill", "3").OK()
	b.do("attach", "3").Exits(143)

	b.do("close").OK()
	signals := sent(b.Evidence(b.id))[0].End.Signals
	require.Len(t, signals, 1)
	assert.Contains(t, signals[0].Name, "USR1")
}

func TestAKeyRunsACommandOnce(t *testing.T) {
	t.Parallel()
	b := open(up(t))
	once := script("cat >>log; cat log; exit 3", "--key", "k", "-i")
	var racers []*harness.Process
	for range 4 {
		command := b.command("exec", once...)
		command.Stdin = strings.NewReader("ran\n")
		racers = append(racers, b.Launch(command))
	}
	for i, racer := range racers {
		assert.Equal(t, "ran\n", racer.Wait().Exits(3).Stdout, strconv.Itoa(i))
	}
	b.do("stop").OK()
	assert.Equal(t, "ran\n", b.fed("ran\n", "exec", once...).Exits(3).Stdout)
	assert.Contains(t, b.sh("echo other", "--key", "k", "--json").Exits(2).Stdout, `"conflict"`)
	assert.Len(t, b.commands(), 1)
}
