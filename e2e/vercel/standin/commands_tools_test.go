//go:build linux && tools

package standin_test

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/vercel/standin"
)

const attached = `"attachStdin":true`

func TestToolOutputIsTextAndEndsWithTheCommand(t *testing.T) {
	b := start(t, standin.Options{}).create("a")
	assert.Equal(t, "a\ufffd\ufffd\x00é\ufffd", b.sh(`printf 'a\xff\xfe\0\xc3'; sleep 0.05; printf '\xa9\xc3'`))
	assert.Equal(t, 3_000_000, strings.Count(b.sh(`yes € | head -n 3000000; sleep 600 &`), "€\n"))
	assert.Equal(t, "400 bad_request", b.post("/cmd", `{"command":"absent"}`).failure())
	assert.Equal(t, "400 bad_request", b.post("/cmd", shell("true", `"cwd":"/absent"`)).failure())
	assert.Equal(t, "400 bad_request", b.post("/cmd", shell("true", `"timeout":99`)).failure())
	assert.Equal(t, 137, b.wait(b.detach("sleep 600", `"timeout":100`)))
}

func TestToolASignalSparesACommandsChildren(t *testing.T) {
	b := start(t, standin.Options{}).create("a")
	b.sh("mkfifo child")
	command := b.detach("sleep 600 & echo $! >child; wait")
	child := b.sh("cat child")
	b.ok("POST "+command+"/kill", `{"signal":15}`)
	assert.Equal(t, 143, b.wait(command))
	b.sh("kill " + child)
	listed := b.ok("GET "+b.path+"/cmd", "").Commands
	require.Len(t, listed, 4)
	assert.Equal(t, command, b.path+"/cmd/"+listed[2].ID)
}

func TestToolLogsAreLiveReplayedAndLostAtTheStop(t *testing.T) {
	b := start(t, standin.Options{}).create("a")
	command := b.detach("echo one; read; echo two >&2; read", attached)
	follow := func() *bufio.Reader {
		response, err := b.open("GET "+command+"/logs", "")
		require.NoError(t, err)
		t.Cleanup(func() { response.Body.Close() })
		require.Equal(t, "application/x-ndjson", response.Header.Get("Content-Type"))
		return bufio.NewReader(response.Body)
	}
	next := func(stream *bufio.Reader) string {
		line, err := stream.ReadString('\n')
		require.NoError(t, err)
		return line
	}
	const one, two = `{"stream":"stdout","data":"one\n"}`, `{"stream":"stderr","data":"two\n"}`
	early := follow()
	assert.JSONEq(t, one, next(early))
	b.ok("POST "+command+"/stdin", `{"data":"Cg=="}`)
	assert.JSONEq(t, two, next(early))
	assert.JSONEq(t, one, next(follow()))

	b.stop()
	rest, err := io.ReadAll(early)
	require.NoError(t, err)
	assert.Contains(t, string(rest), "sandbox_stream_closed")
	assert.Equal(t, "410 sandbox_stopped", b.try("GET "+command+"/logs", "").failure())
	assert.Equal(t, "410 sandbox_stopped", b.try("GET "+command, "").failure())
}

func TestToolAStreamFailsWhileItsCommandRunsOn(t *testing.T) {
	b := start(t, standin.Options{}).create("a")
	command := b.detach("echo one; read; exit 3", attached)
	const one = `{"stream":"stdout","data":"one\n"}` + "\n"
	for kind, rest := range map[standin.Kind]string{
		standin.CutStream: `^\{[^\n]*$`, standin.EndStream: `^$`, standin.StreamClosed: `^\{"stream":"error".*"sandbox_stream_closed".*\n$`,
	} {
		b.Inject(standin.Fault{Kind: kind, Op: standin.OpLogs})
		got := b.try("GET "+command+"/logs", "")
		after, found := strings.CutPrefix(got.body, one)
		assert.True(t, found, kind)
		assert.Regexp(t, rest, after, kind)
		assert.Equal(t, kind == standin.CutStream, got.broken, kind)
	}
	b.ok("POST "+command+"/stdin", `{"data":"Cg=="}`)
	assert.Equal(t, 3, b.wait(command))

	b.Inject(standin.Fault{Kind: standin.FailAfter, Op: standin.OpRun})
	assert.Equal(t, http.StatusInternalServerError, b.post("/cmd", shell("true", `"wait":true`)).status)
	assert.Len(t, b.ok("GET "+b.path+"/cmd", "").Commands, 2)
}

func input(offset int, data string) string {
	return fmt.Sprintf(`{"offset":%d,"data":%q}`, offset, base64.StdEncoding.EncodeToString([]byte(data)))
}

func TestToolInputCanBeSentAgain(t *testing.T) {
	b := start(t, standin.Options{}).create("a")
	command := b.detach("cat >got", attached)
	b.ok("POST "+command+"/stdin", input(0, "ab"))
	assert.Equal(t, 3, b.ok("POST "+command+"/stdin", input(0, "abc")).BytesWritten)
	assert.Equal(t, "400 bad_request", b.try("POST "+command+"/stdin", input(4, "e")).failure())
	assert.Equal(t, 3, b.ok("POST "+command+"/stdin", `{"close":true}`).BytesWritten)
	assert.Zero(t, b.wait(command))
	assert.Equal(t, "abc", b.sh("cat got"))
	assert.Equal(t, "400 command_stdin_unavailable", b.try("POST "+command+"/stdin", input(3, "d")).failure())
	assert.Equal(t, "400 command_stdin_unavailable", b.try("POST "+b.detach("sleep 600")+"/stdin", "{}").failure())
}

func TestToolLongAnswersAreCut(t *testing.T) {
	b := start(t, standin.Options{LongestAnswer: 100 * time.Millisecond}).create("a")
	command := b.detach("sleep 600", attached)
	assert.Equal(t, answer{broken: true}, b.try("GET "+command+"?wait=true", ""))
	assert.True(t, b.try("GET "+command+"/logs", "").broken)
	stalled := b.try("POST "+command+"/stdin", input(0, strings.Repeat("a", 512<<10)))
	assert.Equal(t, http.StatusGatewayTimeout, stalled.status)
	assert.Equal(t, stalled.Error.BytesWritten, b.ok("POST "+command+"/stdin", "{}").BytesWritten)
}
