//go:build tools

package bench

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// BenchmarkBuild builds this project's last commit from an empty build cache, as a job and on the host. Both use the
// same toolchain and downloaded modules. The job's time is that of a whole `triplane run`, with the packing
// of its source and its receipt.
func BenchmarkBuild(b *testing.B) {
	ask := func(program string, args ...string) string {
		answer, err := exec.Command(program, args...).Output()
		require.NoError(b, err)
		return strings.TrimSpace(string(answer))
	}
	root, modules := ask("go", "env", "GOROOT"), ask("go", "env", "GOMODCACHE")
	w := harness.New(b)
	w.Patience *= 10
	w.Sh(".", fmt.Sprintf("git clone --quiet %q project", filepath.Dir(ask("go", "env", "GOWORK"))))
	w.Configure(fmt.Sprintf("host_image: {folders: [%q, %q]}", root, modules))
	w.Up()

	target := "./cmd/triplane"
	if *shrink > 1 {
		target = "./pkg/contract"
	}
	script := fmt.Sprintf(`GOMODCACHE=%q GOPROXY=off GOWORK=off GOTOOLCHAIN=local CGO_ENABLED=0 %q build -buildvcs=false -o "$HOME/built" %s`,
		modules, filepath.Join(root, "bin", "go"), target)
	job := contender{name: "job", run: func() {
		status := w.RunJob(fmt.Sprintf("source: {dir: project}\nsteps: [{run: %q}]", script))
		require.Equal(b, events.Succeeded, status.State, status.Message)
	}}
	// The job writes to a tmpfs, and so does its peer.
	home := "/dev/shm/bench-" + events.NewID()
	b.Cleanup(func() { require.NoError(b, os.RemoveAll(home)) })
	host := contender{name: "host", run: func() {
		w.Sh("project", fmt.Sprintf("export HOME=%s GOCACHE=%[1]s/cache TMPDIR=%[1]s; %s", home, script))
	}, reset: func() {
		require.NoError(b, errors.Join(os.RemoveAll(home), os.Mkdir(home, 0o700)))
	}}
	// Each build takes a minute or so, and only the machine's file cache needs warming.
	w.Sh(".", fmt.Sprintf("find %q -type f -exec cat {} + >/dev/null", root+"/"))
	contenders := []contender{job, host}
	times := make([]samples, len(contenders))
	for range 3 {
		for i, c := range contenders {
			times[i] = append(times[i], c.time())
		}
	}
	report(b, contenders, times)
}
