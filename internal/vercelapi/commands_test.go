package vercelapi

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	start, logs, state = "POST S/cmd?", "GET S/cmd/1/logs?", "GET S/cmd/1?teamId"

	running = `{"command":{"id":"1","exitCode":null}}`
	exited  = `{"command":{"id":"1","exitCode":3}}`
	one     = `{"stream":"stdout","data":"one "}`
	two     = `{"stream":"stdout","data":"twö"}`
	both    = `{"stream":"stdout","data":"one twö"}`
	oops    = `{"stream":"stderr","data":"oops"}`
	closed  = `{"stream":"error","data":{"code":"sandbox_stream_closed"}}`
)

func lines(all ...string) http.HandlerFunc {
	return sends("application/x-ndjson", strings.Join(all, "\n")+"\n", false)
}

func cutAfter(all ...string) http.HandlerFunc {
	return sends("application/x-ndjson", strings.Join(all, "\n")+"\n"+`{"stream":"std`, true)
}

func TestRunGivesEachByteOnce(t *testing.T) {
	whole := exchange{logs, lines(oops, both)}
	ending := []exchange{whole, {state, says(exited)}, whole}
	var silence []exchange
	for range mostTriesOfVM + 1 {
		silence = append(silence, exchange{logs, cutAfter(one)}, exchange{state, says(running)})
	}
	for name, exchanges := range map[string][]exchange{
		"nothing is cut":       {{start + `…"wait":true,"logs":true`, lines(running, one, oops, two, exited)}},
		"cut within a line":    append([]exchange{{start, cutAfter(running, one)}}, ending...),
		"the link is lost":     append([]exchange{{start, lines(running, one, closed)}}, ending...),
		"closed with no exit":  append([]exchange{{start, lines(running, one)}}, ending...),
		"the start is unheard": append([]exchange{{start, drops}, {"GET S/cmd?", says(`{"commands":[{"id":"1","name":"job","args":[]}]}`)}}, ending...),
		"the start is lost":    {{start, fails(500, "")}, {"GET S/cmd?", says(`{"commands":[{"id":"0","name":"other"}]}`)}, {start, lines(running, both, oops, exited)}},
		"logs end early, twice": {
			{start, lines(running)}, {logs, lines(one)}, {state, says(exited)}, {logs, lines()}, whole, whole,
		},
		"it is silent through many cuts": append(append([]exchange{{start, lines(running)}}, silence...), ending...),
	} {
		t.Run(name, func(t *testing.T) {
			var stdout, stderr strings.Builder
			ended, err := script(t, exchanges...).VM("vm").Run(t.Context(), CommandRequest{Command: "job"}, &stdout, &stderr)
			require.NoError(t, err)
			assert.Equal(t, []string{"one twö", "oops"}, []string{stdout.String(), stderr.String()})
			assert.Equal(t, new(3), ended.ExitCode)
		})
	}
}

func TestAStoppedVMIsNoExit(t *testing.T) {
	c := script(t, exchange{start, lines(running, one, closed)}, exchange{logs, fails(410, "sandbox_stopped")})
	started, err := c.VM("vm").Run(t.Context(), CommandRequest{Command: "job"}, nil, nil)
	require.ErrorIs(t, err, ErrStopped)
	assert.Equal(t, Command{ID: "1"}, started)
}

func TestAWritersErrorEndsTheFollowing(t *testing.T) {
	r, w := io.Pipe()
	r.Close()
	_, err := script(t, exchange{logs, lines(one)}).VM("vm").Follow(t.Context(), "1", w, nil)
	assert.ErrorIs(t, err, io.ErrClosedPipe)
}

func TestAnEarlierCommandIsNotTakenForALostOne(t *testing.T) {
	vm := script(t,
		exchange{start + `teamId=team {"command":"job","args":[],"env":{},"sudo":false}`, says(running)},
		exchange{start, drops}, exchange{"GET S/cmd?", says(`{"commands":[{"id":"1","name":"job"}]}`)}, exchange{start, says(`{"command":{"id":"2"}}`)},
	).VM("vm")
	for _, want := range []string{"1", "2"} {
		started, err := vm.Start(t.Context(), CommandRequest{Command: "job"})
		require.NoError(t, err)
		assert.Equal(t, want, started.ID)
	}
}

func TestInputIsSentInPiecesByOffset(t *testing.T) {
	const stdin = "POST S/cmd/1/stdin…"
	vm := script(t,
		exchange{stdin + `"offset":5}`, fails(504, "")}, exchange{stdin + `"offset":5}`, says("{}")}, exchange{stdin + `{"data":"AA==","offset":524293}`, says("{}")},
		exchange{stdin + `{"offset":524294,"close":true}`, fails(400, "command_stdin_unavailable")}, exchange{stdin, fails(400, "command_stdin_unavailable")},
	).VM("vm")
	require.NoError(t, vm.WriteStdin(t.Context(), "1", 5, make([]byte, stdinPiece+1)))
	require.NoError(t, vm.CloseStdin(t.Context(), "1"))
	assert.ErrorIs(t, vm.WriteStdin(t.Context(), "1", 0, []byte("late")), ErrNoStdin)
}

// FuzzStream reads a part of a stream and then the whole, as after a cut. That must give what the whole alone does.
func FuzzStream(f *testing.F) {
	f.Add(strings.Join([]string{one, "", oops, two, exited}, "\n"), uint16(50))
	f.Add(strings.Join([]string{both, `{"stream":"stdout","data":7}`, closed}, "\n"), uint16(0))
	f.Fuzz(func(t *testing.T, text string, cut uint16) {
		read := func(texts ...string) (got [2]string) {
			var stdout, stderr strings.Builder
			out := &output{stdout: replay{to: &stdout}, stderr: replay{to: &stderr}}
			for _, text := range texts {
				out.stdout.rewind()
				out.stderr.rewind()
				_, _ = (&stream{lines: bufio.NewScanner(strings.NewReader(text))}).untilCommand(out)
			}
			require.False(t, out.behind())
			return [2]string{stdout.String(), stderr.String()}
		}
		part := text[:min(int(cut), len(text))]
		require.Equal(t, read(text), read(part[:strings.LastIndex(part, "\n")+1], text))
	})
}
