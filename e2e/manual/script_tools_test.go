//go:build tools

package manual

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// script is a page as one shell program. It uses the functions of testdata/reader.sh.
type script struct {
	strings.Builder
	// files go in $scratch before it starts.
	files map[string]string
	// outputs are what the page says of the files that the script leaves there.
	outputs map[string]mention
}

func (b block) runs() bool { return b.hidden || b.treatment() == executed }

func newScript(p page) (*script, error) {
	s := &script{files: map[string]string{}, outputs: map[string]mention{}}
	for _, b := range p.blocks {
		if b.file() != "" {
			s.addFile(b)
		} else if b.runs() {
			exchanges, err := b.exchanges()
			if err != nil {
				return nil, err
			}
			for _, e := range exchanges {
				s.addExchange(b.place, e)
			}
		}
	}
	return s, nil
}

func (s *script) addFile(b block) {
	name := fmt.Sprint("file-", len(s.files))
	s.files[name] = b.text
	s.add(b.place, fmt.Sprintf(`install -D -m 644 "$scratch/%s" %q`, name, b.file()), "0")
	exits := cmp.Or(b.marks["exits"], "0")
	switch {
	case b.kind() == "config":
		s.add(b.place, "load_config "+b.file(), "0")
	case b.kind() == "job" && b.treatment() == executed && !b.has("run"):
		s.add(b.place, "triplane run "+b.file(), exits)
	case b.kind() != "":
		s.add(b.place, "triplane validate "+b.file(), exits)
	}
}

var exitsWith = regexp.MustCompile(`exits with (\d+)`)

func (s *script) addExchange(at place, e exchange) {
	for _, call := range calls(e.script) {
		for _, word := range call.Args {
			if word.Lit() == "ID" || word.Lit() == "JOB_ID" {
				word.Parts = []syntax.WordPart{&syntax.Lit{Value: "$(newest_job)"}}
			}
		}
	}
	for _, statement := range e.script.Stmts {
		exits := "0"
		for _, comment := range statement.Comments {
			if said := exitsWith.FindStringSubmatch(comment.Text); said != nil {
				exits = said[1]
			}
		}
		statement.Comments = nil
		command := render(statement)
		if e.output != "" {
			name := fmt.Sprint("output-", len(s.outputs))
			s.outputs[name] = mention{at, e.output}
			command = fmt.Sprintf("{ %s\n} >\"$scratch/%s\" 2>&1", command, name)
		}
		s.add(at, command, exits)
	}
}

// add checks a command's status itself, since errexit passes over the failure of `a` in `a && b`.
func (s *script) add(at place, command, exits string) {
	quoted, _ := syntax.Quote(at.fault("%s", command), syntax.LangBash) // a page has no NUL
	fmt.Fprintf(s, "begin %s %s\n%s\nfinish $?\n", quoted, exits, command)
}

// shows reports whether output has the lines of a sample in their order. In a sample, … stands for anything.
func shows(output, sample string) bool {
	output = squeeze(output)
	for part := range strings.FieldsFuncSeq(sample, func(r rune) bool { return r == '\n' || r == '…' }) {
		var found bool
		if _, output, found = strings.Cut(output, squeeze(part)); !found {
			return false
		}
	}
	return true
}
