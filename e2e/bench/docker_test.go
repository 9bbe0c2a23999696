//go:build tools && linux

package bench

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// daemons is the first process of new network, mount and process namespaces, so Docker can neither change the
// machine's network nor outlive it. Its argument names the cgroup of the containers.
const daemons = `
mount -t proc proc /proc
mount -t tmpfs tmpfs /run
containerd --config containerd.toml &
dockerd --config-file daemon.json --containerd /run/containerd/containerd.sock --host "$DOCKER_HOST" \
	--iptables=false --ip-forward=false --bridge none --data-root "$PWD/docker" --cgroup-parent "$1"`

// docker runs `true` in a new container. It has all that makes that quick: daemons that are up already,
// an image of one file that is there already, and no network.
func docker(b *testing.B) contender {
	b.Helper()
	cgroup := "bench-" + events.NewID()
	w := harness.New(b)
	require.Zero(b, w.UID, "Docker's daemon needs root")
	w.Setenv("DOCKER_HOST", "unix://"+w.Path("docker.sock"))
	w.Write("containerd.toml", fmt.Sprintf(`
version = 2
root = %q
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
`, w.Path("containerd")))
	// The key would otherwise be written to /etc/docker.
	w.Write("daemon.json", fmt.Sprintf(`{"deprecated-key-path": %q}`, w.Path("key.json")))

	command := w.Program("sh", "-ec", daemons, "sh", cgroup)
	// With CLONE_NEWNS among these flags, Go also makes every mount private.
	command.SysProcAttr.Cloneflags, command.SysProcAttr.Unshareflags = syscall.CLONE_NEWPID|syscall.CLONE_NEWNET, syscall.CLONE_NEWNS
	engine := w.Launch(command)
	b.Cleanup(func() {
		engine.Kill()
		removeCgroup(w, cgroup)
	})
	engine.Await("API listen on")
	w.Sh(".", `mkdir -p image/bin; cp "$(command -v busybox)" image/bin/true; tar -cC image . | docker import - bench`)
	b.Log(strings.TrimSpace(w.Sh(".", `docker info --format 'Docker {{.ServerVersion}} on {{.Driver}}'`)))

	return program(b, w, "docker", "docker", "run", "--rm", "--network", "none", "bench", "true")
}

// removeCgroup removes those of a name, and all beneath them.
func removeCgroup(w *harness.World, name string) {
	var dirs []string
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, _ error) error { // others' cgroups come and go
		if entry != nil && entry.IsDir() && strings.Contains(path+"/", "/"+name+"/") {
			dirs = append(dirs, path)
		}
		return nil
	})
	for _, dir := range slices.Backward(dirs) {
		w.Eventually(dir+" can be removed", func() bool { return os.Remove(dir) == nil })
	}
}
