//go:build tools

// Package install tests what `make install` and `make dist` give a user, away from the checkout.
package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// sh runs a script with the tests' own Go and its caches, and with none of the settings of a make that started them.
func sh(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", "unset MAKEFLAGS MAKELEVEL DESTDIR PREFIX; " + script, "sh"}, args...)...)
	command.Dir = dir
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, output)
	return string(output)
}

// clone copies what a clone would have, edits included, for its owner alone.
func clone(t *testing.T) string {
	dir := t.TempDir()
	sh(t, harness.Project(t), `git ls-files -z --cached --others --exclude-standard |
		tar --null --files-from - --ignore-failed-read --mode go= -c | tar -xp -C "$1"`, dir)
	return dir
}

// runsTheDemo has a user without root, and with no other triplane, use an installation.
func runsTheDemo(t *testing.T, w *harness.World, prefix string) {
	// The world knows its processes by its own link to the program.
	require.NoError(t, os.Remove(w.Binary))
	require.NoError(t, os.Link(filepath.Join(prefix, "bin/triplane"), w.Binary))
	said := w.Launch(w.Program(filepath.Join(prefix, "share/doc/triplane/examples/fix-test/demo.sh"))).Wait().OK()
	assert.Contains(t, said, "+++ b/price.sh")
	assert.Contains(t, said, "The bundle and the key are in")
	assert.Contains(t, w.Run("version").OK(), "triplane v9.8.7,")

	for file, has := range map[string]string{
		"share/bash-completion/completions/triplane":    "complete -o default -F __start_triplane triplane",
		"share/zsh/site-functions/_triplane":            "#compdef triplane",
		"share/fish/vendor_completions.d/triplane.fish": "complete -c triplane",
		"share/doc/triplane/LICENSE":                    "Apache License",
		"share/doc/triplane/schemas/job.schema.json":    "Triplane job",
		"lib/sysusers.d/triplane.conf":                  "u triplane",
	} {
		assert.Contains(t, w.Sh(prefix, "cat "+file), has)
	}
}

func TestToolInstall(t *testing.T) {
	source := clone(t)
	sh(t, source, `make build RELEASE=v9.8.7`)

	t.Run("in a user's home", func(t *testing.T) {
		w := harness.New(t, harness.Unprivileged)
		w.Setenv("HOME", w.Path("my home"))
		prefix, data := w.Path("my home/.local"), w.Write("my home/.local/share/triplane/format", "2\n")
		// A user has no way into root's caches, so the program is built already.
		sh(t, source, `cp -R . "$1/clone"; chown -R "$2" "$1/clone"`, w.Dir, fmt.Sprint(w.UID))
		assert.Contains(t, w.Sh("clone", "make install BINARY=bin/triplane"), "Add "+prefix+"/bin to your PATH")
		w.Sh(".", "mv clone away")
		runsTheDemo(t, w, prefix)

		units := filepath.Join(prefix, "lib/systemd/system")
		assert.Contains(t, w.Read(units+"/triplane.service"), `ExecStart="`+prefix+`/bin/triplane"`)
		// It passes over a line that it cannot read, and only says so.
		assert.Empty(t, sh(t, units, `SYSTEMD_UNIT_PATH="$PWD:" systemd-analyze verify triplane.service triplane-services.target "$@" 2>&1 |
			{ grep -i triplane || true; }`, instances()...))

		w.Sh("away", "make uninstall")
		assert.Equal(t, data, w.Sh(".", `find "$HOME/.local" -type f`), "the data directory is all that is left")
	})

	t.Run("staged for a package", func(t *testing.T) {
		stage := t.TempDir()
		sh(t, source, `make install RELEASE=v9.8.7 DESTDIR="$1" PREFIX=/usr`, stage)
		assert.Contains(t, sh(t, stage, "cat usr/lib/systemd/system/triplane@.service"), `ExecStart="/usr/bin/triplane"`)
		assert.Empty(t, sh(t, stage, "find usr ! -perm -o=r -o -perm /go=w"), "anyone can read it, and only its owner change it")
		assert.Contains(t, sh(t, source, `! make uninstall DESTDIR="$1/" PREFIX=usr`, stage), "PREFIX must be an absolute path")
		sh(t, source, `make uninstall DESTDIR="$1" PREFIX=/usr`, stage)
		assert.Empty(t, sh(t, stage, "find . -type f"))
	})

	t.Run("from an archive", func(t *testing.T) {
		w := harness.New(t, harness.Unprivileged)
		name := strings.Join([]string{"triplane-v9.8.7", runtime.GOOS, runtime.GOARCH}, "-")
		assert.NotContains(t, sh(t, source, `make dist RELEASE=v9.8.7 PLATFORMS="$1"; cp dist/* "$2"`, runtime.GOOS+"/"+runtime.GOARCH, w.Dir), "found no licence")
		assert.Equal(t, name+".tar.gz: OK", w.Sh(".", "sha256sum --check SHA256SUMS; tar -xzf "+name+".tar.gz"))
		runsTheDemo(t, w, w.Path(name))
		assert.Contains(t, w.Read(name+"/share/doc/triplane/THIRD-PARTY-LICENSES"), "github.com/nats-io/nats-server/v2: LICENSE")
	})
}

func instances() (units []string) {
	for _, service := range harness.Services {
		units = append(units, "triplane@"+service+".service")
	}
	return units
}
