// Package journal writes the gateway's decisions for one step, in bounded space however many there are.
package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// Each verdict has these budgets to itself, so that a flood of one cannot hide the other.
const (
	// mostRepeats is how often the same decision gets a line of its own.
	mostRepeats = 20
	mostLines   = 10_000
	// mostHosts bounds the summaries that keep the host, once there is no room for paths.
	mostHosts = 1_000

	longestText   = 256
	longestMethod = 32
)

var errClosed = errors.New("the step has ended")

// Journal is safe for concurrent use.
type Journal struct {
	step     string
	try      int
	redactor *Redactor

	mu      sync.Mutex
	out     *json.Encoder
	err     error
	tallies map[events.Decision]*tally
	order   []*tally
	// allows and denials count what each verdict has spent.
	allows, denials budget
	blocked         blockList
}

type budget struct{ lines, hosts int }

// tally counts the decisions that are alike but for their time.
type tally struct {
	decision           events.Decision
	written, unwritten int
}

// New returns a journal that gives w one whole line in each write.
func New(w io.Writer, step string, try int, redactor *Redactor) *Journal {
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	return &Journal{step: step, try: try, redactor: redactor, out: out, tallies: map[events.Decision]*tally{}}
}

// Record fills in a decision's time, step and verdict, redacts it, and writes or counts it. For a denial,
// entry is what would have allowed it. After an error nothing more is recorded, so nothing more may pass.
func (j *Journal) Record(d events.Decision, entry string) error {
	d.Step, d.Try, d.Verdict = j.step, j.try, events.Deny
	host := j.redactor.host(d.Host)
	if host != d.Host {
		entry = "" // It would spell the host out.
	}
	// Redacting comes first, since a secret that has been cut short is no longer recognised.
	d.Host, d.Claimed = cut(host, longestText), cut(j.redactor.host(d.Claimed), longestText)
	d.Method, d.Path = cut(j.redactor.exact.String(d.Method), longestMethod), cut(j.redactor.path(d.Path), longestText)

	j.mu.Lock()
	defer j.mu.Unlock()
	if j.err != nil {
		return j.err
	}
	spent := &j.denials
	if d.Reason.Allows() {
		d.Verdict, spent = events.Allow, &j.allows
	} else {
		j.blocked.add(d, entry)
	}

	t := j.tallyFor(d, spent)
	t.decision.Time = time.Now().UTC()
	if spent.lines >= mostLines || t.written >= mostRepeats {
		t.unwritten++
		return nil
	}
	t.written++
	spent.lines++
	j.write(t.decision)
	return j.err
}

// tallyFor keeps as much of a decision as the budget has room for.
func (j *Journal) tallyFor(d events.Decision, spent *budget) *tally {
	if j.tallies[d] == nil && spent.lines >= mostLines {
		d.Method, d.Path, d.Address, d.Claimed = "", "", "", ""
		switch {
		case j.tallies[d] != nil:
		case spent.hosts < mostHosts:
			spent.hosts++
		default:
			d.Host, d.Port = "*", 0
		}
	}
	if j.tallies[d] == nil {
		j.tallies[d] = &tally{decision: d}
		j.order = append(j.order, j.tallies[d])
	}
	return j.tallies[d]
}

// Close writes the summaries, each with the time of its last decision, and sums up the first denials.
// An error means that the log is not complete.
func (j *Journal) Close() ([]events.Blocked, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, t := range j.order {
		if t.unwritten > 0 && j.err == nil {
			t.decision.Count = t.unwritten
			j.write(t.decision)
		}
	}
	err := j.err
	j.err = errClosed
	return j.blocked.summary(), err
}

func (j *Journal) write(d events.Decision) {
	if err := j.out.Encode(d); err != nil {
		j.err = fmt.Errorf("writing the network log: %w", err)
	}
}

// cut copies, so that a short piece does not keep a long request in memory.
func cut(s string, most int) string {
	if len(s) > most {
		return s[:most] + "…"
	}
	return strings.Clone(s)
}
