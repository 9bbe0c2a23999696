package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"

	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
	"github.com/triplane-run/triplane/pkg/summary"
)

// The commands that were sent and the events that the job reported each have this room, so neither crowds out the other.
const (
	traceRows    = 1000
	traceRowRoom = 1000
)

// trace is what happened inside the steps.
type trace struct {
	Sent     []sent
	Reported []reported
	// Omitted counts the lines that there was no room for, or that could not be read.
	Omitted int
}

// sent is a command that a caller sent to an open step.
type sent struct {
	*events.CommandStatus
	Text string
}

// reported is the job's own word on what a step did.
type reported struct{ Step, Text string }

func readTrace(s *summary.Summary, bundle fs.FS) (t trace, err error) {
	text, err := read(s, bundle, receipt.TraceFile)
	for raw := range bytes.Lines(text) {
		var line receipt.TraceLine
		switch unreadable := json.Unmarshal(raw, &line) != nil; {
		case unreadable, line.Sent != nil && len(t.Sent) == traceRows, line.SelfReported && len(t.Reported) == traceRows:
			t.Omitted++
		case line.Sent != nil:
			t.Sent = append(t.Sent, sent{CommandStatus: line.Sent, Text: clip(view.CommandLine(line.Sent.Command))})
		case line.SelfReported:
			t.Reported = append(t.Reported, reported{Step: line.Step, Text: clip(readable(line.Event))})
		}
	}
	return t, err
}

func clip(text string) string {
	if runes := []rune(text); len(runes) > traceRowRoom {
		return fmt.Sprintf("%s… (and %s)", string(runes[:traceRowRoom]), summary.Count(len(runes)-traceRowRoom, "more character"))
	}
	return text
}
