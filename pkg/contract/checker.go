package contract

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

// checker collects what is wrong with a job, and puts the values it visits in canonical form.
type checker struct {
	problems Problems
	// faulty holds the fields that have a problem. What follows from it is not reported again.
	faulty map[string]bool
	// positions is empty for a job that came from no file.
	positions strictyaml.Positions
}

func newChecker(known Problems) *checker {
	c := &checker{problems: known, faulty: map[string]bool{}}
	for _, p := range known {
		c.faulty[p.Field] = true
	}
	return c
}

func quote(value string) string { return strictyaml.Quote(value) }

func (c *checker) report(field, message, fix string) {
	for at := field; at != ""; at = strictyaml.Parent(at) {
		if c.faulty[at] {
			return
		}
	}
	c.faulty[field] = true
	c.problems.Add(Problem{Field: field, Message: message, Fix: fix})
}

func (c *checker) warn(field, message, fix string) {
	c.positions.Warn(Problem{Field: field, Message: message, Fix: fix})
}

func (c *checker) reportError(field string, err error) {
	problem := Problem{Message: err.Error()}
	errors.As(err, &problem)
	c.report(field, problem.Message, problem.Fix)
}

// sound reports whether the field and all that it holds were read and are free of problems.
func (c *checker) sound(field string) bool {
	return !c.full() && !slices.ContainsFunc(c.problems, func(p Problem) bool {
		rest, inside := strings.CutPrefix(p.Field, field)
		return inside && (rest == "" || rest[0] == '.' || rest[0] == '[')
	})
}

// full reports whether further problems would go unlisted.
func (c *checker) full() bool { return len(c.problems) > strictyaml.MaxProblems }

// given reports whether a text field is there, if only as "".
func (c *checker) given(field, value string) bool { return value != "" || c.positions.Has(field) }

func (c *checker) count(field string, n, most int) bool {
	if n > most {
		c.report(field, fmt.Sprintf("has %d entries", n), fmt.Sprintf("give at most %d", most))
	}
	return n <= most
}

// each checks the items of a list. An empty list becomes nil, as it does on being stored.
func each[S ~[]T, T any](c *checker, field string, list *S, check func(field string, item T)) {
	eachInPlace(c, field, list, func(field string, item *T) { check(field, *item) })
}

// eachInPlace is each for a check that may rewrite an item.
func eachInPlace[S ~[]T, T any](c *checker, field string, list *S, check func(field string, item *T)) {
	if len(*list) == 0 || !c.count(field, len(*list), maxEntries) {
		*list = nil
	}
	for i := range *list {
		check(strictyaml.Index(field, i), &(*list)[i])
	}
}

// eachEntry checks the entries of a map, in the order of their keys. An empty map becomes nil.
func eachEntry[T any](c *checker, field string, entries *map[string]T, check func(field, key string, value T)) {
	if len(*entries) == 0 || !c.count(field, len(*entries), maxEntries) {
		*entries = nil
	}
	for _, key := range slices.Sorted(maps.Keys(*entries)) {
		check(strictyaml.Key(field, key), key, (*entries)[key])
	}
}

// notEmpty refuses an empty list where leaving the list out allows everything, since its author
// may well have meant nothing.
func notEmpty[T any](c *checker, field string, list []T, everything string) {
	if list != nil && len(list) == 0 {
		c.report(field, "is empty", "list at least one, or remove it to allow "+everything)
	}
}

// oneOf checks a word that may be left out.
func oneOf[T ~string](c *checker, field string, value T, known ...T) {
	if c.given(field, string(value)) {
		among(c, known...)(field, value)
	}
}

// among returns a check for a word that must be one of those known.
func among[T ~string](c *checker, known ...T) func(field string, value T) {
	return func(field string, value T) {
		if slices.Contains(known, value) {
			return
		}
		words := make([]string, len(known))
		for i, word := range known {
			words[i] = string(word)
		}
		c.report(field, "unknown value "+quote(string(value)), strictyaml.Suggest(string(value), words))
	}
}

// between checks a number for which zero is a value like any other.
func between[T ~int | ~int64 | ~float64](c *checker, field string, value, least, most T) {
	if inside := value >= least && value <= most; !inside {
		c.report(field, fmt.Sprintf("%v is out of range", value), fmt.Sprintf("write %v to %v", least, most))
	}
}

// setting checks a number for which zero stands for "not given". A file may therefore not say 0.
func setting[T ~int | ~int64 | ~float64](c *checker, field string, value, least, most T) {
	if value != 0 {
		between(c, field, value, least, most)
	} else if c.positions.Has(field) {
		c.report(field, "cannot be 0", fmt.Sprintf("write at least %v, or remove it", least))
	}
}

// text checks what may be handed to a process.
func (c *checker) text(field, value string, longest int) {
	switch {
	case len(value) > longest:
		c.report(field, fmt.Sprintf("is %d bytes long", len(value)), fmt.Sprintf("keep it to %d", longest))
	case !utf8.ValidString(value):
		c.report(field, "is not UTF-8", "pass binary data under files")
	case strings.ContainsRune(value, 0):
		c.report(field, "holds a NUL character", "pass binary data under files")
	}
}

// line checks text that is shown in terminals and logs.
func (c *checker) line(field, value string) {
	c.text(field, value, maxLine)
	c.printable(field, value)
}

func (c *checker) path(field, value string) {
	c.text(field, value, maxPath)
	c.printable(field, value)
}

// localPath checks a path on the caller's machine.
func (c *checker) localPath(field, value string) {
	c.path(field, value)
	if strings.HasPrefix(value, "~/") {
		c.warn(field, "only a shell takes ~ for the home folder", "write the whole path, or start it with ./ for a folder named ~")
	}
}

func (c *checker) printable(field, value string) {
	if strings.ContainsFunc(value, unicode.IsControl) {
		c.report(field, quote(value)+" holds a line break or another control character", "remove it")
	}
}

// name checks a word that must be safe as a file name and as part of a URL's path.
func (c *checker) name(field, value string) { c.word(field, value, "-_.") }

// optionalName checks a name that may be left out.
func (c *checker) optionalName(field, value string) {
	if c.given(field, value) {
		c.name(field, value)
	}
}

func (c *checker) word(field, value, punctuation string) {
	c.text(field, value, maxName)
	if !madeOf(value, alphanumeric+punctuation) || !madeOf(value[:1], alphanumeric+"_") {
		c.report(field, quote(value)+" is not a valid name",
			"use the letters a-z and A-Z, digits and "+strings.Join(strings.Split(punctuation, ""), " ")+", and start with a letter or a digit")
	}
}

func (c *checker) digest(field, value string) {
	if value != "" && !isDigest(value) {
		c.report(field, quote(value)+" is not a digest", "write sha256: and 64 lower-case hex digits")
	}
}

func (c *checker) glob(field, pattern string) {
	c.line(field, pattern)
	switch {
	case pattern == "":
		c.report(field, "is empty", "write a glob, or remove the entry")
	case !doublestar.ValidatePattern(pattern):
		c.report(field, quote(pattern)+" is not a valid glob", `close each [ and {, or put \ before it`)
	case strings.Count(pattern, "{") > maxGlobGroups || strings.Count(pattern, ",") > maxGlobCommas:
		c.report(field, "has too many alternatives", "split it into several globs")
	}
}

// fileGlob checks a glob of files in the workspace or a source folder.
func (c *checker) fileGlob(field, pattern string) { c.fileGlobOr(c.warn, field, pattern) }

// excludedGlob checks one that would forbid nothing if it matched nothing.
func (c *checker) excludedGlob(field, pattern string) { c.fileGlobOr(c.report, field, pattern) }

func (c *checker) fileGlobOr(doubt func(field, message, fix string), field, pattern string) {
	c.glob(field, pattern)
	switch {
	case strings.HasPrefix(pattern, "/") || slices.Contains(strings.Split(pattern, "/"), ".."):
		c.report(field, quote(pattern)+" is not relative to the workspace", `write it like src/**, with no leading / and no ".."`)
	case strings.HasPrefix(pattern, "!"):
		c.report(field, "a glob cannot be negated", `list what should match, or write \! for a name that starts with !`)
	case escapesName(pattern):
		c.report(field, quote(pattern)+` uses \ between folders`, "use /")
	case severalGlobs(pattern):
		doubt(field, quote(pattern)+" is one glob, with a comma and a space in it", "make each an item of its own")
	}
}

// severalGlobs spots a list that was written as one item, as in "*.pem, *.key".
func severalGlobs(pattern string) bool {
	before, after, found := strings.Cut(pattern, ", ")
	return found && strings.Contains(before, "*") && strings.Contains(after, "*") && !strings.Contains(before, "{")
}

// escapesName spots a Windows path, which as a glob would be valid and match nothing.
func escapesName(pattern string) bool {
	for _, after := range strings.Split(pattern, `\`)[1:] {
		if after != "" && madeOf(after[:1], alphanumeric+"_.") || strings.HasPrefix(after, "**") {
			return true
		}
	}
	return false
}
