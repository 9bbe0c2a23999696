package guest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

func TestViewsMountEachPathOnce(t *testing.T) {
	views, err := Views(contract.Filesystem{
		Read:  []string{"/", "/workspace/docs", "/usr/share", "/tmp/a"},
		Write: []string{"/workspace/src/gen", "/workspace/src-b", "/workspace/src", "/tmp", "/tmp"},
	}, []string{"/usr"})
	require.NoError(t, err)
	assert.Equal(t, []View{
		{sandbox.Inbox, false}, {sandbox.Outbox, true},
		{"/workspace", false}, {"/tmp", true}, {"/workspace/src", true}, {"/workspace/src-b", true},
	}, views)
}

func TestViewsRefusesBadPaths(t *testing.T) {
	for _, p := range []string{"", "relative", "/", "/usr", "/usr/local", "/tmp/../usr", "/tmp/"} {
		_, err := Views(contract.Filesystem{Write: []string{p}}, []string{"/usr"})
		assert.Error(t, err, p)
	}
}
