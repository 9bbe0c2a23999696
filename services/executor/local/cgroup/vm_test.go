//go:build tools && linux && amd64

package cgroup_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/fixture"
	"github.com/triplane-run/triplane/services/executor/microvm/kernel/kerneltest"
)

// TestCgroupV2InAVM runs the native driver's tests on a kernel that has no cgroup v1, whatever this machine
// has. testdata/plan says from where in the tree of cgroups.
func TestCgroupV2InAVM(t *testing.T) {
	console := boot(t)
	said := func(t *testing.T, name string) string {
		part := regexp.MustCompile(`(?ms)^@@ ` + name + `\n(.*?)^@@ exit (\d+)$`).FindStringSubmatch(console)
		require.NotNil(t, part, "the machine did not get through this:\n%s", briefly(console))
		require.Equal(t, "0", part[2], briefly(part[1]))
		return part[1]
	}
	require.Regexp(t, `^cgroup2 /sys/fs/cgroup cgroup2 .*nsdelegate.*\n$`, said(t, "mounts"))

	const cpu, memory, processes = "TestConformance/limits/cpu ", "TestConformance/limits/memory", "TestConformance/limits/processes "
	for _, place := range []string{"root", "delegated", "desktop", "container"} {
		t.Run(place, func(t *testing.T) {
			output := said(t, place)
			for _, limit := range []string{cpu, memory, processes} {
				assert.Contains(t, output, "--- PASS: "+limit)
			}
			for _, skipped := range regexp.MustCompile(`--- SKIP: TestConformance/limits.*`).FindAllString(output, -1) {
				assert.Contains(t, skipped, "part_of_a_machine_is_refused", "only the case for remote machines does not apply")
			}
			t.Logf("%d passed\n%s", strings.Count(output, "--- PASS"), briefly(output))
		})
	}
	t.Run("undelegated", func(t *testing.T) {
		output := said(t, "undelegated")
		assert.Contains(t, output, "--- SKIP: "+memory)
		assert.Contains(t, output, "Delegate=yes", "the gap comes with its remedy")
	})
	assert.Empty(t, said(t, "leftovers"))
}

// briefly leaves out the tests that passed.
func briefly(output string) string {
	return regexp.MustCompile(`(?m)^ *(=== |--- PASS).*\n`).ReplaceAllString(output, "")
}

// boot runs testdata/init, and returns what it wrote to its console.
func boot(t *testing.T) string {
	tests := filepath.Join(t.TempDir(), "native.test")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-o", tests, "../../native")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return kerneltest.Boot(t, map[string]string{
		"/init": "testdata/init", "/plan": "testdata/plan", "/root.tar": fixture.DebianRoot(t), "/native.test": tests,
	}, io.Discard)
}
