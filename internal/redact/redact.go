// Package redact finds secrets in streams of bytes, and removes them.
//
// It knows three kinds: secrets whose values are given, in their common encodings too; the shapes
// of well-known tokens; and an operator's patterns. Every byte of every match is removed, so
// matches that overlap leave nothing between them.
package redact

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Secret is a value to remove, and the name that its mark carries.
type Secret struct {
	Name, Value string
}

// Redactor replaces what it finds with marks like [redacted:NAME]. It is safe for concurrent use.
type Redactor struct {
	rules func() *ruleSet
}

// New returns a Redactor for the secrets, the patterns and the well-known token shapes. It compiles
// them on first use. In a pattern, ^ and $ match at each line, and every repetition is greedy. The
// patterns are named pattern-1, pattern-2 and so on.
func New(secrets []Secret, patterns []*regexp.Regexp) *Redactor {
	secrets, patterns = slices.Clone(secrets), slices.Clone(patterns)
	return &Redactor{rules: sync.OnceValue(func() *ruleSet {
		return newRuleSet(slices.Concat(secretRules(secrets), shapeRules(), patternRules(patterns)))
	})}
}

// Writer returns a writer that redacts on the way to w. What w receives does not depend on how the
// writes are split. Only bytes that could still become a match are held back. Close sends those, and
// leaves w open.
func (r *Redactor) Writer(w io.Writer) io.WriteCloser {
	return &writer{to: w, rules: r.rules}
}

// Echo is Writer for a terminal, where each key must show as it is typed. As a Masker does, it lets up to three
// bytes pass that could start a match, and overwrites the rest with asterisks, which keeps the screen's layout.
func (r *Redactor) Echo(w io.Writer) io.WriteCloser {
	return &writer{to: w, rules: r.rules, masks: true}
}

// String returns s redacted.
func (r *Redactor) String(s string) string { return through(r.Writer, s) }

// Findings names what a stream holds, each name once.
type Findings struct {
	// Secrets are known secrets, raw or encoded.
	Secrets []string
	// Shapes are well-known kinds of token. A known secret may have such a shape too.
	Shapes []string
	// Patterns are the operator's.
	Patterns []string
}

// Scan reads src to its end. After an error, the findings are those of what could be read.
func (r *Redactor) Scan(src io.Reader) (Findings, error) {
	s := r.Scanner()
	_, err := io.Copy(s, src)
	return s.Findings(), err
}

// Scanner is Scan for a stream that is written.
type Scanner struct{ *writer }

// Scanner returns a new one.
func (r *Redactor) Scanner() Scanner { return Scanner{&writer{to: io.Discard, rules: r.rules}} }

// Findings ends the stream.
func (w Scanner) Findings() Findings {
	_ = w.Close() // Discard never fails.

	var found Findings
	lists := [...]*[]string{knownSecret: &found.Secrets, tokenShape: &found.Shapes, operatorPattern: &found.Patterns}
	for i, matched := range w.search.matched {
		rule := w.rules().rules[i]
		if list := lists[rule.kind]; matched && !slices.Contains(*list, rule.name) {
			*list = append(*list, rule.name)
		}
	}
	return found
}

// Masker overwrites known secrets with asterisks and looks for nothing else. It keeps every length,
// so it suits traffic whose framing must survive. It is safe for concurrent use.
type Masker struct {
	rules func() *ruleSet
}

// NewMasker returns a Masker, which compiles the secrets on first use.
func NewMasker(secrets []Secret) *Masker {
	secrets = slices.Clone(secrets)
	return &Masker{rules: sync.OnceValue(func() *ruleSet { return newRuleSet(secretRules(secrets)) })}
}

// Writer returns a writer that masks on the way to w. Close leaves w open.
//
// A peer may wait for the end of a message before it says more, and many messages end in a byte
// that could start a secret. So up to three such bytes are not held back: where a write ends that
// early in a secret, they pass and the rest is masked.
func (m *Masker) Writer(w io.Writer) io.WriteCloser {
	return &writer{to: w, rules: m.rules, masks: true}
}

// String returns s masked.
func (m *Masker) String(s string) string { return through(m.Writer, s) }

func through(filter func(io.Writer) io.WriteCloser, s string) string {
	var out strings.Builder
	w := filter(&out)
	_, _ = io.WriteString(w, s) // A Builder never fails.
	_ = w.Close()
	return out.String()
}
