//go:build linux

package cgroup

import (
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/layer"
)

func TestLocate(t *testing.T) {
	mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(`1 0 0:1 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
2 0 0:2 /docker/a /cg/memory rw - cgroup cgroup rw,memory
3 0 0:3 /docker/b /cg/pids rw - cgroup cgroup rw,pids
4 0 0:4 / /cg/unified rw - cgroup2 cgroup2 rw
`), nil)
	require.NoError(t, err)
	assert.Equal(t, map[string]place{
		"cpu":     {"/cg/cpu,cpuacct/a:b", "/cg/cpu,cpuacct"},
		"cpuacct": {"/cg/cpu,cpuacct/a:b", "/cg/cpu,cpuacct"},
		"memory":  {"/cg/memory/sub", "/cg/memory"},
		"":        {"/cg/unified/user.slice", "/cg/unified"},
	}, locate("3:pids:/docker/a\n2:memory:/docker/a/sub\n1:cpu,cpuacct:/a:b\n0::/user.slice\n", mounts))
	assert.Empty(t, locate("0::/../outside\n", mounts))
}

func FuzzLocate(f *testing.F) {
	f.Add("2:memory:/docker/a/sub\n0::/user.slice\n")
	f.Add("2:memory:/docker/ab\n0::/../outside\n1:memory:../a")
	mounts := []*mountinfo.Info{
		{FSType: "cgroup", VFSOptions: "rw,memory", Root: "/docker/a", Mountpoint: "/cg/memory"},
		{FSType: "cgroup2", Root: "/", Mountpoint: "/cg/unified"},
	}
	f.Fuzz(func(t *testing.T, membership string) {
		// claim climbs from dir until it comes to top.
		for controller, at := range locate(membership, mounts) {
			require.True(t, layer.Within(at.dir, at.top), "%s is outside %s", at.dir, at.top)
			require.Equal(t, controller == "", at.top == "/cg/unified")
		}
	})
}
