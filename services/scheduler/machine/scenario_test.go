package machine_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata")

func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(file)
			require.NoError(t, err)
			got := play(t, file, string(want))
			if *update {
				require.NoError(t, os.WriteFile(file, []byte(got), 0o644))
				return
			}
			require.Equal(t, string(want), got)
		})
	}
}

// play returns a scenario with its transcript written afresh.
func play(t *testing.T, file, text string) string {
	const rule = "\n----\n"
	jobFile, lines, found := strings.Cut(text, rule)
	require.True(t, found, "a line of ---- must follow the job")
	document, err := contract.Parse(file, []byte(jobFile))
	require.NoError(t, err)
	spec, err := contract.Resolve(document.Job, nil)
	require.NoError(t, err)

	p := &player{t: t, script: newScript(spec), labelled: map[string]machine.Event{}}
	for line := range strings.Lines(lines) {
		if !strings.HasPrefix(line, "  ") {
			p.out.WriteString(line)
		}
		if words, ok := strings.CutPrefix(line, "> "); ok {
			p.do(parseCommand(words))
		}
	}
	require.True(t, p.Status().State.Final(), "a scenario is a whole life:\n%s", &p.out)
	return jobFile + rule + p.out.String()
}

type player struct {
	*script
	t        *testing.T
	labelled map[string]machine.Event
	out      strings.Builder
}

func (p *player) do(c command) {
	switch c.verb {
	case "status":
		p.print(describeStatus(p.Status())...)
		p.print(describeCommands(p.Job)...)
	case "send":
		require.Contains(p.t, p.labelled, c.object)
		p.send(p.labelled[c.object])
	case "work":
		for range 100 {
			next := p.awaited()
			if next == "" || strings.HasPrefix(next, c.options["until"]) && c.has("until") {
				break
			}
			require.False(p.t, p.Due.After(p.now) && next != "acted done", "the work is not due yet:\n%s", &p.out)
			p.do(parseCommand(next))
		}
	default:
		event, err := p.event(c)
		require.NoError(p.t, err)
		p.labelled[c.options["as"]] = event
		if c.has("delayed") {
			return
		}
		p.send(event)
	}
}

func (p *player) send(event machine.Event) {
	before := p.Job
	entry, verdict := p.deliver(event)
	p.print(transcribe(p.Job, entry, verdict, p.now))
	require.NoError(p.t, audit(before, p.Job, event, verdict, p.now), "%s", &p.out)
}

func (p *player) print(lines ...string) {
	for _, line := range lines {
		fmt.Fprintf(&p.out, "  %s\n", line)
	}
}
