package strictyaml

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Problem is one thing that is wrong with a file. Only Message is always set.
type Problem struct {
	File string `json:"file,omitempty"`
	// Line counts from 1.
	Line int `json:"line,omitempty"`
	// Field is a path such as steps[0].run.
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// Error writes the problem as "file:line: field: message; fix".
func (p Problem) Error() string {
	var b strings.Builder
	switch {
	case p.File != "" && p.Line > 0:
		fmt.Fprintf(&b, "%s:%d: ", p.File, p.Line)
	case p.File != "":
		b.WriteString(p.File + ": ")
	case p.Line > 0:
		fmt.Fprintf(&b, "line %d: ", p.Line)
	}
	if p.Field != "" {
		b.WriteString(p.Field + ": ")
	}
	b.WriteString(p.Message)
	if p.Fix != "" {
		b.WriteString("; " + p.Fix)
	}
	return b.String()
}

// Problems is an error that lists one problem a line.
type Problems []Problem

func (ps Problems) Error() string { return strings.Join(ps.Lines(), "\n") }

// Lines returns each problem as text.
func (ps Problems) Lines() []string {
	var lines []string
	for _, p := range ps {
		lines = append(lines, p.Error())
	}
	return lines
}

func (ps Problems) concern(field string) bool {
	return slices.ContainsFunc(ps, func(p Problem) bool { return p.Field == field })
}

// Err returns the problems as an error, or nil if there are none.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	return ps
}

// MaxProblems is how many problems are listed before the rest are left out.
const MaxProblems = 100

// Add appends a problem, so long as the list is short enough to read.
func (ps *Problems) Add(p Problem) {
	switch {
	case len(*ps) < MaxProblems:
		*ps = append(*ps, p)
	case len(*ps) == MaxProblems:
		*ps = append(*ps, Problem{File: p.File, Message: "there are more problems", Fix: "fix those above first"})
	}
}

// Quote shows a value from a file in a message: escaped, and cut if it is long.
func Quote(value string) string {
	const longest = 80
	if quoted := fmt.Sprintf("%.*q", longest, value); quoted != strconv.Quote(value) {
		return quoted + "..."
	}
	return strconv.Quote(value)
}

// Suggest returns the fix for a word that should have been one of the known ones: the nearest if
// one is near, else the list.
func Suggest(word string, known []string) string {
	const longestList = 20
	if near := nearest(word, known); near != "" {
		return fmt.Sprintf("did you mean %q?", near) + foreignLetter(word)
	}
	switch {
	case len(known) == 0:
		return "remove it"
	case len(known) == 1:
		return "use " + known[0]
	case len(known) > longestList:
		return "use one of " + strings.Join(known[:longestList], ", ") + ", ..."
	}
	return "use one of " + strings.Join(known, ", ")
}

func nearest(word string, known []string) string {
	const longestWord = 128
	if len(word) > longestWord {
		return ""
	}
	word = strings.ToLower(word)
	best, least := "", max(2, len(word)/3)+1
	for _, name := range known {
		if d := levenshtein.ComputeDistance(word, strings.ToLower(name)); d < least && d < len(name) {
			best, least = name, d
		}
	}
	if best != "" {
		return best
	}
	for _, name := range known {
		if len(word) >= 3 && len(name) >= 3 && (strings.Contains(name, word) || strings.HasPrefix(word, name)) {
			return name
		}
	}
	return ""
}
