//go:build tools

package keep

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/fixture"
)

func TestToolASandboxMovesFromDriverToDriver(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Patience = 5 * time.Minute // for an emulated machine
	w.Run("microvm", "prepare", fixture.KernelPackage(t), "--out", "kernel").OK()
	w.Configure(fmt.Sprintf("drivers: {microvm: {kernel: %q}}\n", w.Path("kernel")))
	w.Up()
	under := func(class string) string { return persistent("key: shop, "+hooks, "isolation: "+class) }

	first := succeeds(t, w, under("gvisor")+step("echo gvisor >>log; mkdir ~/old; touch ~/old/file; ln -s old ~/link"))
	second := succeeds(t, w, under("microvm")+step("echo microvm >>log; rm ~/link/file"))
	third := succeeds(t, w, under("gvisor")+step("cat log; readlink ~/link; ls ~/old"))
	assert.Equal(t, []string{"gvisor", "microvm", "gvisor"}, []string{first.Driver, second.Driver, third.Driver})
	assert.Equal(t, "created\ngvisor\nresumed\nmicrovm\nresumed\nold\n", printed(w, third))
	assert.Empty(t, w.Leaks())
}
