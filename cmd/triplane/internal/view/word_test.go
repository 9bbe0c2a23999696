package view

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAShellReadsAWordAsThePath(t *testing.T) {
	for _, path := range []string{"shop/job.yaml", "my shop", "it's $HOME; *", "~a", "магазин"} {
		said, err := exec.Command("sh", "-c", "printf %s "+Word(path)).Output()
		require.NoError(t, err)
		assert.Equal(t, path, string(said))
	}
	assert.Equal(t, "./-a", Word("-a"))
}
