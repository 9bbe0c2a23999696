//go:build tools && linux && (amd64 || arm64)

package native_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/services/executor/sandbox/sandboxtest"
)

func TestToolsWorkInABox(t *testing.T) {
	// These two are often installed outside the system folders.
	var folders []string
	for _, tool := range []string{"go", "node"} {
		program, err := exec.LookPath(tool)
		require.NoError(t, err)
		program, err = filepath.EvalSymlinks(program)
		require.NoError(t, err)
		folders = append(folders, filepath.Dir(filepath.Dir(program)))
	}
	sandboxtest.RunTools(t, sandboxtest.Local(on, folders...))
}
