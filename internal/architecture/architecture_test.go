// Package architecture holds the project to its own rules: what may import what, and how it is built.
package architecture

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// ban forbids some packages to link others, directly or through any of the project's own.
type ban struct {
	from, to func(pkg string) bool
	// direct lets them link it through another package.
	direct bool
	reason string
}

var (
	pure = under("services/scheduler/machine", "internal/job", "internal/ceiling", "internal/placement")
	// effects are the ways to a file, a socket, a process or a log.
	effects = under("os", "syscall", "log", "net/http", "io/ioutil", "database", "golang.org/x/sys", "github.com/nats-io", "github.com/rs/zerolog")
	signer  = under("services/evidence/signer")
)

var bans = []ban{
	{from: under("pkg"), to: under("services", "github.com/nats-io/nats-server"), reason: "a producer that imports a public package must not get a server with it"},
	{from: under("internal"), to: under("services"), reason: "what services share cannot belong to one of them"},
	{from: not(under("services/evidence", "cmd")), to: signer, reason: "only the evidence service reads the signing key"},
	{from: under("cmd"), to: signer, direct: true, reason: "the program starts the evidence service, and signs nothing itself"},
	{from: under("services/executor"), to: under("internal/joblog"), reason: "what runs untrusted code must have no way to write the job's log"},
	{from: under("services/executor/guest", "services/executor/local"), to: under("github.com/nats-io"), reason: "what runs inside a box has no use for the bus"},
	{from: pure, to: effects, reason: "the core is a pure function of a job and an event, so that any scheduler decides the same"},
	{from: pure, to: func(pkg string) bool { return pkg == "net" }, direct: true, reason: "the core opens no socket; contracts use net only to split addresses"},
}

func TestImportRules(t *testing.T) {
	g := load(t)
	for _, b := range bans {
		g.enforce(t, b)
	}
}

func TestNoServiceImportsAnother(t *testing.T) {
	g := load(t)
	services, err := os.ReadDir(filepath.Join(root, "services"))
	require.NoError(t, err)
	for _, service := range slices.DeleteFunc(services, func(e os.DirEntry) bool { return !e.IsDir() }) {
		own := under("services/" + service.Name())
		g.enforce(t, ban{
			from: own, to: func(pkg string) bool { return under("services")(pkg) && !own(pkg) },
			reason: "services meet only at NATS and the blob store, so that what a laptop runs is what a cluster runs",
		})
	}
}

func TestEachPackageSaysWhatItIsFor(t *testing.T) {
	for name, pkg := range load(t) {
		assert.True(t, pkg.documented, "%s has no doc comment", name)
	}
}

func TestTheRootModuleReplacesNothing(t *testing.T) {
	module, err := os.ReadFile(filepath.Join(root, "go.mod"))
	require.NoError(t, err)
	assert.NotRegexp(t, `(?m)^\s*replace\b`, string(module), "`go install` refuses a module that has a replace line")
}

func (g graph) enforce(t *testing.T, b ban) {
	t.Helper()
	var bound, used bool
	for name, pkg := range g {
		used = used || slices.ContainsFunc(pkg.imports, b.to)
		if !b.from(name) {
			continue
		}
		bound = true
		if chain := g.chain(name, b.to); chain != nil && (!b.direct || len(chain) == 2) {
			t.Errorf("%s: %s", strings.Join(chain, " -> "), b.reason)
		}
	}
	assert.True(t, bound && used, "this rule names a package that is gone: %s", b.reason)
}

func under(trees ...string) func(string) bool {
	return func(pkg string) bool {
		return slices.ContainsFunc(trees, func(tree string) bool { return strings.HasPrefix(pkg+"/", tree+"/") })
	}
}

func not(f func(string) bool) func(string) bool {
	return func(pkg string) bool { return !f(pkg) }
}
