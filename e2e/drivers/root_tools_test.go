//go:build tools

package drivers

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
)

func TestToolAWritableRootIsThrownAway(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure(bare)
	w.Up()
	image, _ := busybox(t)
	run := func(write string) string {
		return w.Run("run", w.Write("job.yaml", plane(fmt.Sprintf("image: %q, filesystem: {write: [%s]}", image, write))+
			"steps: [{run: [busybox, sh, -c, 'busybox ls /opt/box; busybox touch /opt/box/mark && echo written; true']}]")).OK()
	}
	for range 2 {
		assert.Equal(t, "busybox\nwritten\n", run("/"))
	}
	assert.Equal(t, "busybox\n", run("/tmp"))
	assert.Contains(t, refusal(w, quickJob+plane("filesystem: {write: [/]}")), "the host image is read-only")
}
