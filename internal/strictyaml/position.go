package strictyaml

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Positions says on which line of a file each field was written, and where the file may not say what was meant.
type Positions struct {
	file     string
	lines    map[string]int
	warnings Problems
}

// Warn notes what is read as it stands, and may have been meant in another way. A field gets one warning.
func (p *Positions) Warn(warning Problem) {
	if warning.File = p.file; !p.warnings.concern(warning.Field) {
		p.warnings.Add(warning)
	}
}

// Warnings lists them in the order of the file.
func (p Positions) Warnings() Problems { return p.Locate(p.warnings) }

// Refusal is Locate for the problems that a file is refused for. It adds the warnings about their fields, which may
// name the cause.
func (p Positions) Refusal(problems Problems) Problems {
	causes := slices.DeleteFunc(slices.Clone(p.warnings), func(w Problem) bool { return !problems.concern(w.Field) })
	return p.Locate(append(causes, problems...))
}

// Has reports whether the file gives the field, which tells a written zero from an absent value.
func (p Positions) Has(field string) bool { return p.lines[field] > 0 }

// Line returns the line of the field or of the nearest one around it, and 0 if there is none.
func (p Positions) Line(field string) int {
	for ; field != ""; field = Parent(field) {
		if p.Has(field) {
			return p.lines[field]
		}
	}
	return 0
}

// Locate returns the problems in the order of the file, with File and Line set where they were not.
func (p Positions) Locate(problems Problems) Problems {
	located := slices.Clone(problems)
	for i := range located {
		if problem := &located[i]; problem.Line == 0 {
			problem.File, problem.Line = p.file, p.Line(problem.Field)
		}
	}
	slices.SortStableFunc(located, func(a, b Problem) int {
		return cmp.Compare(cmp.Or(a.Line, math.MaxInt), cmp.Or(b.Line, math.MaxInt))
	})
	return located
}

// Key returns the path of a key of the map at parent. A key that would not print well is quoted.
func Key(parent, key string) string {
	if quoted := Quote(key); key == "" || quoted != `"`+key+`"` {
		key = quoted
	}
	if parent == "" {
		return key
	}
	return parent + "." + key
}

// Index returns the path of an item of the list at parent.
func Index(parent string, i int) string { return parent + "[" + strconv.Itoa(i) + "]" }

// Parent returns the path of what holds the field, and "" at the top.
func Parent(field string) string { return field[:max(strings.LastIndexAny(field, ".["), 0)] }
