package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/git/gittest"
)

func TestDemo(t *testing.T) {
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, w *harness.World) {
		// The checkout may lie where the world's user cannot read it.
		for name, content := range gittest.Read(t, filepath.Join(harness.Project(t), "examples", "fix-test")) {
			w.Write(name, content)
		}
		demo := w.Launch(w.Program("./demo.sh")).Wait().Exits(0)
		assert.Contains(t, demo.Stderr, "✓ unit succeeded")
		assert.Contains(t, demo.Stdout, "+++ b/price.sh")
		assert.Regexp(t, `✓ verified \d+ files: job \w+ succeeded`, demo.Stdout)
	})
}

func TestAJobEditsThisProject(t *testing.T) {
	t.Parallel()
	const pkg = "internal/layer" // small, because the sandbox builds from a cold cache
	project := harness.Project(t)
	goroot, modules, _ := strings.Cut(goEnv(t, "GOROOT", "GOMODCACHE"), "\n")
	w := harness.New(t)
	w.Patience = 10 * time.Minute
	w.Configure(fmt.Sprintf("host_image: {folders: [%q, %q]}", goroot, modules))
	w.Write("added_test.go", "package layer\n\nimport \"testing\"\n\nfunc TestAdded(t *testing.T) { t.Log(added) }\n")

	status := w.RunJob(fmt.Sprintf(`
source: {dir: %q}
files: {added_test.go: {path: added_test.go}}
env: {GOMODCACHE: %q, GOPROXY: "off", GOWORK: "off", GOTOOLCHAIN: local, CGO_ENABLED: "0"}
steps:
  - cwd: %[3]s
    run: printf '\nconst added = "by the job"\n' >>layer.go; cat "$TRIPLANE_FILES/added_test.go" >added_test.go
checks:
  - {name: unit, run: "go test -v -vet=off -gcflags='all=-N -l -dwarf=false' ./%[3]s"}
scope: {paths: [%[3]s]}
`, project, modules, pkg))
	evidence := w.Evidence(status.ID)
	require.Contains(t, evidence.File("logs/unit.stdout"), "by the job", evidence.File("logs/unit.stderr"))
	requireSucceeded(t, status)

	original := w.Read(filepath.Join(project, pkg, "layer.go"))
	w.Repo("copy", harness.Files{pkg + "/layer.go": original})
	w.Sh("copy", "triplane diff "+status.ID+" | git apply")
	assert.Equal(t, harness.Files{
		pkg + "/layer.go":      original + "\nconst added = \"by the job\"\n",
		pkg + "/added_test.go": w.Read("added_test.go"),
	}, gittest.Read(t, w.Path("copy")))
}

func goEnv(t *testing.T, names ...string) string {
	t.Helper()
	values, err := exec.Command("go", append([]string{"env"}, names...)...).Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(values))
}
