package executor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"unicode/utf8"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Limits on what a command says of itself. Its output and risks travel in messages.
const (
	maxOutput    = 256 * contract.KiB
	maxTrace     = 32 * contract.MiB
	maxRisksFile = contract.MiB
	maxRisks     = 100
	maxRiskBytes = 1000
	// Each line of a trace costs the same work and memory, here and at the seal, however short it is.
	maxTraceLines = 250_000
)

// hear takes what a command left in its outbox: its output, its own tool events, and risks.
func (a *assignment) hear(ctx context.Context, run *events.Run) error {
	output, refusal, err := a.readOutbox(ctx, outputFile, maxOutput)
	if err != nil {
		return err
	}
	if output = bytes.TrimSpace(output); len(output) > 0 {
		if run.Output = a.document(output); run.Output == nil {
			refusal = "it is not one JSON document in UTF-8"
		}
	}
	if refusal != "" && run.Failure == nil && run.Stage != events.StageCheck {
		run.Failure = failure(events.ReasonInvalidOutput, "what %s wrote to $TRIPLANE_OUTPUT cannot be used: %s", run.Name, refusal)
	}

	risks, refusal, err := a.readOutbox(ctx, risksFile, maxRisksFile)
	if err != nil {
		return err
	}
	if run.Risks = a.parseRisks(risks); refusal != "" {
		run.Risks = []string{"it reported risks that could not be read: " + refusal}
	}

	trace, refusal, err := a.readOutbox(ctx, traceFile, maxTrace)
	if err != nil {
		return err
	}
	if excess := traceExcess(trace); excess != "" {
		trace, refusal = nil, excess
	}
	run.TraceUnread = refusal
	run.Trace, err = a.files.PutBytes(a.traceLines(trace))
	return err
}

// readOutbox returns a file, which need not exist, or the reason that it is refused.
func (a *assignment) readOutbox(ctx context.Context, path string, limit contract.Size) (data []byte, refusal string, err error) {
	data, err = a.box.ReadFile(ctx, path, int64(limit))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, "", nil
	case errors.Is(err, sandbox.ErrNotRegular):
		return nil, "it is not a regular file", nil
	case errors.Is(err, sandbox.ErrTooLarge):
		return nil, fmt.Sprintf("it is larger than %s", limit), nil
	default:
		return data, "", err
	}
}

// document returns text as redacted JSON on one line, or nil if it is not JSON.
func (a *assignment) document(text []byte) json.RawMessage {
	var compact bytes.Buffer
	if !events.Embeddable(text) || json.Compact(&compact, text) != nil {
		return nil
	}
	redacted, err := a.redactor.JSON(compact.Bytes())
	if err != nil {
		return nil
	}
	return redacted
}

// traceExcess says why a trace would cost far more than its size, if it would.
func traceExcess(trace []byte) string {
	if bytes.Count(bytes.TrimSpace(trace), []byte("\n")) >= maxTraceLines {
		return fmt.Sprintf("it has more than %d lines", maxTraceLines)
	}
	size := contract.Size(len(trace))
	for _, r := range string(trace) {
		if r < ' ' && !strings.ContainsRune("\n\r\t", r) || r == '<' || r == '>' || r == '&' || r == utf8.RuneError {
			size += contract.Size(len(`\u0000`) - 1)
		}
	}
	if size > maxTrace {
		return fmt.Sprintf("it is larger than %s once it is escaped for JSON", maxTrace)
	}
	return ""
}

// traceLines makes each line JSON. Lines that are not become strings, and are redacted together, since a
// secret may span them.
func (a *assignment) traceLines(trace []byte) []byte {
	var out, plain []byte
	flush := func() {
		for line := range strings.Lines(a.redactor.String(string(plain))) {
			if line = strings.TrimSpace(line); line != "" {
				quoted, _ := json.Marshal(line) // a string always can be
				out = append(append(out, quoted...), '\n')
			}
		}
		plain = nil
	}
	for line := range bytes.Lines(trace) {
		if event := a.document(line); event != nil {
			flush()
			out = append(append(out, event...), '\n')
		} else {
			plain = append(plain, line...)
		}
	}
	flush()
	return out
}

// parseRisks reads one risk a line: text, or a JSON object with a message.
func (a *assignment) parseRisks(text []byte) []string {
	var risks []string
	for line := range strings.Lines(a.redactor.String(string(text))) {
		var object struct{ Message string }
		if json.Unmarshal([]byte(line), &object) == nil && object.Message != "" {
			line = a.redactor.String(object.Message) // its escapes may have hidden something
		}
		if line = strings.TrimSpace(line); len(line) > maxRiskBytes {
			line = line[:maxRiskBytes] + " [cut]"
		}
		if line != "" {
			risks = append(risks, strings.ToValidUTF8(line, "\ufffd"))
		}
	}
	if more := len(risks) - maxRisks; more > 0 {
		risks = append(risks[:maxRisks], fmt.Sprintf("and %d more, which are not kept", more))
	}
	return risks
}
