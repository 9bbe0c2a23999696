package e2e

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
)

// Every command and every sandbox's agent runs the init of every package, the libraries' too.
func TestPackagesDoLittleAsTheProgramStarts(t *testing.T) {
	t.Parallel()
	const mostOfOneOfOurs, mostOfAll = 100, 15_000 // allocations
	w := harness.New(t)
	w.Setenv("GODEBUG", "inittrace=1")
	inits := regexp.MustCompile(`(?m)^init (\S+) .* (\d+) allocs$`).FindAllStringSubmatch(w.Run("version").Exits(0).Stderr, -1)
	require.NotEmpty(t, inits)

	all := 0
	for _, line := range inits {
		allocations, err := strconv.Atoi(line[2])
		require.NoError(t, err)
		all += allocations
		if name := line[1]; name == "main" || strings.HasPrefix(name, "github.com/triplane-run/") {
			assert.LessOrEqual(t, allocations, mostOfOneOfOurs, "%s: make its variables on first use, as internal/lazy does", name)
		}
	}
	assert.LessOrEqual(t, all, mostOfAll, "GODEBUG=inittrace=1 shows which library has grown")
}
