//go:build tools

package compose

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/fixture"
	"github.com/triplane-run/triplane/pkg/events"
)

// runtimes lists what the manual has an operator add to the executor's image.
func runtimes(t *testing.T) []string {
	programs := []string{"/usr/bin/runsc", "/usr/bin/qemu-system-x86_64"}
	return slices.Concat(programs, libraries(programs...), installed(t, "qemu-system-common"), tree(t, "/usr/share/", "qemu", "seabios"))
}

// checkDrivers shows that the executor's confinement leaves runsc and QEMU what they need, and that an image
// reaches an executor that has no rights in S3.
func checkDrivers(t *testing.T, s *stack) {
	run(t, s.path("triplane"), "microvm", "prepare", fixture.KernelPackage(t), "--out", s.path("config/kernel"))
	s.compose(t, "restart", "executor")
	operator := s.operator(t, "default")
	eventually(t, "an executor has every driver", func() error {
		executors, err := operator.Executors(t.Context())
		if slices.ContainsFunc(executors, func(e events.Executor) bool { return len(e.Drivers) == 3 }) {
			return nil
		}
		return fmt.Errorf("they are %+v (%w)", executors, err)
	})

	run(t, "sh", "-ec", `tar --create -C / bin/busybox | docker import --change "ENV FROM=image" - tools:1`)
	run(t, "docker", "save", "--output", s.path("tools.tar"), "tools:1")
	run(t, "chmod", "a+r", s.path("tools.tar"))
	admin, err := operator.CreateToken(t.Context(), events.TokenRequest{Holder: "admin", Roles: []events.Role{events.RoleAdmin, events.RoleSubmit}})
	require.NoError(t, err)
	w := worldAt(t, harness.Seat{Server: apiURL, CAFile: s.path("ca.pem"), Tenant: "default", Token: admin.Secret})
	w.Run("image", "import", s.path("tools.tar")).OK()
	for driver, isolation := range map[string]string{"native": "namespace", "gvisor": "gvisor", "microvm": "microvm"} {
		status := w.RunJob(`
agent_compute_contract: {execution_plane: {isolation: ` + isolation + `, image: "tools:1"}}
steps: [{name: say, run: [busybox, sh, -c, "echo $FROM"]}]`)
		require.Equal(t, events.Succeeded, status.State, "%s: %s", driver, status.Message)
		assert.Equal(t, driver, status.Driver)
		assert.Equal(t, "image\n", w.Evidence(status.ID).File("logs/say.stdout"))
	}
}
