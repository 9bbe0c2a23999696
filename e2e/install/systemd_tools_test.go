//go:build tools && linux && amd64

package install

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/fixture"
	"github.com/triplane-run/triplane/services/executor/microvm/kernel/kerneltest"
)

// TestSystemdInAVM installs the units on a Debian machine whose first process is systemd, and runs testdata/plan there.
func TestSystemdInAVM(t *testing.T) {
	runsc, err := exec.LookPath("runsc")
	require.NoError(t, err)
	stage := t.TempDir()
	sh(t, harness.Project(t), `make install BINARY="$1" DESTDIR="$2"; cp "$3" "$2/usr/local/bin"; tar --owner 0 --group 0 -C "$2" -cf "$2/tar" usr/local`,
		harness.New(t).Binary, stage, runsc)
	// Its clock counts instructions, so no lease lapses however busy this machine is.
	console := kerneltest.Boot(t, map[string]string{
		"/init": "testdata/init", "/plan": "testdata/plan", "/root.tar": fixture.SystemdRoot(t), "/installed.tar": filepath.Join(stage, "tar"),
	}, t.Output(), "-icount", "shift=0,sleep=off")

	parts := regexp.MustCompile(`(?ms)^@@ (\S+)\n(.*?)^@@ exit (\d+)$`).FindAllStringSubmatch(console, -1)
	for _, part := range parts {
		t.Run(part[1], func(t *testing.T) { assert.Equal(t, "0", part[3], part[2]) })
	}
	assert.NotEmpty(t, parts)
	assert.Contains(t, console, "\nthe plan has ended\n")
}
