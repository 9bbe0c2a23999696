//go:build tools

package gvisor_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/gvisor"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/sandboxtest"
)

func TestScratch(t *testing.T) {
	d, err := with(gvisor.Options{}, "/usr/local/go").Open(t.TempDir())
	require.NoError(t, err)
	spec := sandboxtest.NewSpec(d)
	if m := os.Getenv("MEM"); m != "" {
		var n int
		fmt.Sscan(m, &n)
		spec.Resources.Memory = contract.Size(n) * contract.MiB
	}
	spec.Commands = strings.Fields(os.Getenv("CMDS"))
	spec.HeldUntil = func() time.Time { return time.Now().Add(time.Minute) }
	b, err := d.Create(t.Context(), spec)
	require.NoError(t, err)
	defer b.Destroy(t.Context())
	for _, s := range strings.Split(os.Getenv("S"), "\n--\n") {
		t0 := time.Now()
		r, err := b.Run(t.Context(), sandbox.Command{Argv: []string{"bash", "-c", s}, Dir: "/workspace", Stdout: os.Stdout, Stderr: os.Stdout})
		fmt.Printf("=> %+v peak=%dM %v in %v\n", r, r.PeakMemory>>20, err, time.Since(t0))
	}
}
