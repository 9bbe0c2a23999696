// Package limits gives the built binary what is too large, too deep or too many, under a cap on its memory, and
// checks docs/limits.md against the code.
//
// The tests of the binary have the tag tools, since there it is built without the race detector and its memory.
package limits

import (
	"testing"

	"github.com/triplane-run/triplane/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
