package vercel_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/vercel"
)

// open makes no request, and its client has nowhere to send one.
func open(t *testing.T, o vercel.Options) (*vercel.Driver, error) {
	o.Client, o.Dir, o.Plan = vercelapi.New(vercelapi.Account{BaseURL: "http://127.0.0.1:0"}), t.TempDir(), vercelapi.Plans["hobby"]
	return vercel.New(o)
}

func TestOptionsThatCannotWorkAreRefused(t *testing.T) {
	at := func(paths ...string) (o vercel.Options) {
		for _, p := range paths {
			o.Drives = append(o.Drives, vercel.Drive{Name: "d", Path: p})
		}
		return o
	}
	for want, options := range map[string]vercel.Options{
		"one of an image":     {Runtime: "node24", Snapshot: "snap_1"},
		"and not 3":           {VCPUs: 3},
		"up to 4":             {VCPUs: 8},
		"paid plan":           {FailoverRegions: []string{"cle1"}},
		"at most 4":           at("/a", "/b", "/c", "/d", "/e"),
		"absolute":            at("data"),
		"overlaps /workspace": at("/workspace/cache"),
		"overlaps /usr":       at("/usr/share/data"),
		"overlaps /data:":     at("/data", "/data/more"),
	} {
		_, err := open(t, options)
		assert.ErrorContains(t, err, want)
	}
}

func TestTheProfileFollowsThePlanAndTheDrives(t *testing.T) {
	d, err := open(t, vercel.Options{Drives: []vercel.Drive{{Name: "models", Path: "/models"}}})
	require.NoError(t, err)
	p := d.Profile()
	assert.Equal(t, contract.Resources{CPU: 4, Memory: 8 * contract.GiB}, p.Largest)
	assert.Equal(t, contract.Duration(40*time.Minute), p.LongestRun, "output is collected before Vercel stops the VM")
	assert.Equal(t, 10, p.Concurrency)
	assert.Contains(t, p.ImagePaths, "/models")

	d, err = open(t, vercel.Options{Drives: []vercel.Drive{{Name: "cache", Path: "/cache", Writable: true}}})
	require.NoError(t, err)
	assert.Equal(t, 1, d.Profile().Concurrency)
	assert.Len(t, d.Profile().Caveats, len(p.Caveats)+1)
}
