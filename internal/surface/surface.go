// Package surface holds, for tests, what programs and scripts may rely on. It is recorded as a list of facts, one to a
// line, and each is worded so that it stays true when something is added. So a release breaks one by losing a line.
package surface

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// Check fails if a fact in the file is not among those that hold now. Under `make surface` it then adds the new ones.
// It never takes one out: a break that is meant is an edit to the file, which a reviewer sees.
func Check(t testing.TB, file string, now []string) {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	if lost := Lost(recorded, now); len(lost) > 0 {
		t.Errorf("users rely on these lines of %s, which no longer hold:\n%s", file, strings.Join(lost, "\n"))
	}
	if os.Getenv("TRIPLANE_SURFACE") == "record" {
		all := slices.Compact(slices.Sorted(slices.Values(append(recorded, now...))))
		if err := os.WriteFile(file, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if len(recorded) == 0 {
		t.Errorf("%s is empty: run `make surface`", file)
	}
}

// Lost returns the facts that held before, and do not now.
func Lost(before, now []string) []string {
	now = slices.Sorted(slices.Values(now))
	return slices.DeleteFunc(slices.Clone(before), func(fact string) bool {
		_, holds := slices.BinarySearch(now, fact)
		return holds
	})
}
