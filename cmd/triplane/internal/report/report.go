// Package report writes a job's evidence as one HTML file for an auditor. The file has no script, loads nothing, and
// carries a policy that forbids both.
package report

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html/template"
	"io/fs"
	"strings"
	"time"
	"unicode"

	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/summary"
)

var (
	//go:embed report.html.tmpl
	layout string
	//go:embed report.css
	style string
)

// page is what the template is given.
type page struct {
	*summary.Summary
	Style template.CSS
	// StyleHash lets the policy admit that style sheet and no other.
	StyleHash string
	Bars      []bar
	Patch     []patchFile
	Trace     trace
	Logs      []log
}

// HTML writes the report on a bundle, of which s is the summary. The same bundle always gives the same bytes.
func HTML(s *summary.Summary, bundle fs.FS) ([]byte, error) {
	t, err := template.New("report").Funcs(template.FuncMap{
		"elapsed": view.Elapsed, "timing": view.Timing, "money": view.Money, "ending": view.Ending, "result": view.Result, "size": size,
		"count": summary.Count, "destination": summary.Destination, "condition": summary.ConditionWords, "tone": tone, "json": readable,
		"moment": func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
		"line": func(text string) string {
			return strings.NewReplacer("\n", spelt('\n'), "\t", spelt('\t')).Replace(text)
		},
	}).Parse(layout)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256([]byte(style))
	p := page{Summary: s, Style: template.CSS(style), StyleHash: base64.StdEncoding.EncodeToString(sum[:]), Bars: bars(s.Timeline)}
	if p.Patch, err = readPatch(s, bundle); err != nil {
		return nil, err
	}
	if p.Trace, err = readTrace(s, bundle); err != nil {
		return nil, err
	}
	if p.Logs, err = readLogs(s, bundle); err != nil {
		return nil, err
	}
	var text strings.Builder
	if err := t.Execute(&text, p); err != nil {
		return nil, err
	}
	return []byte(visible(text.String())), nil
}

// visible spells out the characters with which text could pass for other text. The whole page goes through it, so that
// no field can be forgotten.
func visible(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for _, r := range text {
		if unseen(r) {
			out.WriteString(spelt(r))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// unseen leaves alone the two joiners, which emoji and several scripts need.
func unseen(r rune) bool {
	switch r {
	case '\n', '\t', '\u200c', '\u200d':
		return false
	default:
		return unicode.IsControl(r) || r > unicode.MaxASCII && unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp)
	}
}

func spelt(r rune) string { return fmt.Sprintf("‹U+%04X›", r) }

// readable takes back the escapes that a statement's encoder put on <, > and &.
func readable(document json.RawMessage) string {
	return strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(string(document))
}

func size(bytes int64) string {
	if bytes < 1<<10 {
		return fmt.Sprintf("%dB", bytes)
	}
	return view.Bytes(bytes)
}

func tone(state events.State) string {
	switch state {
	case events.Succeeded:
		return "good"
	case events.Failed, events.TimedOut, events.Rejected:
		return "bad"
	default:
		return "neutral"
	}
}

// bar is a span with its place on the page, in percent.
type bar struct {
	summary.Span
	Left, Width string
	LengthMS    int64
}

// bars draws a long wait or queue shorter than it was, or an hour's review would leave nothing of the rest.
func bars(spans []summary.Span) []bar {
	const least = 0.6
	var longest, total float64
	for _, s := range spans {
		if s.Plane != summary.ControlPlane {
			longest = max(longest, s.End.Sub(s.Start).Seconds())
		}
	}
	drawn := func(s summary.Span) float64 { return min(max(s.End.Sub(s.Start).Seconds(), 0), max(longest, 1)) }
	for _, s := range spans {
		total += drawn(s)
	}
	scale, left := (100-least)/max(total, 1e-9), 0.0
	all := make([]bar, len(spans))
	for i, s := range spans {
		width := drawn(s) * scale
		all[i] = bar{Span: s, Left: fmt.Sprintf("%.2f%%", left), Width: fmt.Sprintf("%.2f%%", max(width, least)), LengthMS: max(s.End.Sub(s.Start).Milliseconds(), 0)}
		left += width
	}
	return all
}
