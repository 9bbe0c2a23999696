package architecture

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestInternalHasNothingThatIsOneServicesAlone(t *testing.T) {
	g := load(t)
	for name := range g {
		// The users of a helper for tests are not in the graph.
		if !under("internal")(name) || strings.HasSuffix(name, "test") || name == "internal/fixture" {
			continue
		}
		users := map[string]bool{}
		g.noteUsers(name, users)
		if all := slices.Collect(maps.Keys(users)); len(all) == 1 {
			assert.NotContains(t, all[0], "services/", "only that service uses %s, so it belongs there", name)
		}
	}
}

// noteUsers adds the trees, such as services/intake, that import a package themselves or through others under internal.
func (g graph) noteUsers(of string, users map[string]bool) {
	for name, pkg := range g {
		switch parts := strings.Split(name, "/"); {
		case !slices.Contains(pkg.imports, of):
		case parts[0] == "internal":
			g.noteUsers(name, users)
		default:
			users[strings.Join(parts[:min(len(parts), 2)], "/")] = true
		}
	}
}
