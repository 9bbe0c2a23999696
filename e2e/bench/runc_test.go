//go:build tools

package bench

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// runc runs a command in a new container: runc's default one, with this machine's system folders for an
// image, as Triplane has. It has no seccomp filter and no limits, which is to runc's advantage.
func runc(b *testing.B, w *harness.World, argv ...string) contender {
	b.Helper()
	require.Zero(b, w.UID, "runc's default container needs root")
	var spec specs.Spec
	require.NoError(b, json.Unmarshal([]byte(w.Sh(".", "mkdir -p bundle/rootfs; cd bundle; runc spec; cat config.json")), &spec))
	spec.Process.Terminal, spec.Process.Args = false, argv
	for _, dir := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		if target, err := os.Readlink(dir); err == nil {
			require.NoError(b, os.Symlink(target, w.Path("bundle/rootfs"+dir)))
		} else if !os.IsNotExist(err) {
			spec.Mounts = append(spec.Mounts, specs.Mount{Source: dir, Destination: dir, Type: "bind", Options: []string{"rbind", "ro"}})
		}
	}
	config, err := json.Marshal(spec)
	require.NoError(b, err)
	w.Write("bundle/config.json", string(config))

	name := "bench-" + events.NewID()
	return contender{name: "runc", run: func() {
		said, err := w.Program("runc", "--root", w.Path("state"), "run", "--bundle", "bundle", name).CombinedOutput()
		require.NoError(b, err, "%s", said)
	}}
}
