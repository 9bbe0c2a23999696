package keeper

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/kept"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestOnlyNewOrSmallLayersAreSquashed(t *testing.T) {
	sizes := func(size int64, n int) []int64 { return slices.Repeat([]int64{size}, n) }
	for name, c := range map[string]struct {
		stored, added []int64
		last          bool
		want          int
	}{
		"a few new ones stay":          {sizes(9, 2), sizes(9, maxNew), true, 2 + maxNew},
		"many new ones become one":     {sizes(9, 2), sizes(9, maxNew+1), true, 2},
		"but not while the job holds":  {sizes(9, 2), sizes(9, maxNew+1), false, 3 + maxNew},
		"a full list spares the large": {append(sizes(1000, 2), sizes(1, maxLayers-2)...), sizes(1, 1), true, 2},
		"and is halved at the least":   {append(sizes(1000, maxLayers/2-1), sizes(1, maxLayers/2+1)...), sizes(1, 9), true, maxLayers/2 - 1},
	} {
		p := packer{last: c.last}
		var list []events.Blob
		for i, size := range slices.Concat(c.stored, c.added) {
			if list = append(list, events.Blob{Digest: fmt.Sprint(i), Size: size}); i < len(c.stored) {
				p.known = append(p.known, kept.File{Blob: list[i]})
			}
		}
		assert.Equal(t, c.want, p.unsquashed(list), name)
	}
}

func TestALateOrRepeatedSaveChangesNothing(t *testing.T) {
	var record kept.Sandbox
	save := func(id string, turn int, on events.Save) error {
		j := job.Job{Ref: events.Ref{ID: id}, Position: events.Position{Turn: turn, Saving: on}, Start: &events.Start{Sandbox: "shop"}}
		name := fmt.Sprint(id, turn)
		return publish(&record, j, &kept.Snapshot{Turn: turn, Snapshot: events.Snapshot{ID: name, Digest: name, Job: id, KeepLast: 2}})
	}
	record.Holder = "a"
	require.NoError(t, save("a", 5, events.SaveStop))
	assert.Equal(t, "a", record.Holder)
	require.NoError(t, save("a", 9, events.SaveLeave))
	assert.Empty(t, record.Holder)
	require.ErrorIs(t, save("a", 5, events.SaveStop), kept.ErrUnchanged)

	record.Holder = "b"
	require.ErrorIs(t, save("a", 9, events.SaveLeave), kept.ErrUnchanged)
	require.NoError(t, save("b", 3, events.SaveStop))
	require.NoError(t, save("b", 6, events.SaveStop))
	require.ErrorContains(t, save("a", 9, events.SaveLeave), "no longer this job's")
	assert.Equal(t, "b b6", record.Holder+" "+record.Head)
	assert.Len(t, record.Snapshots, 2)
}
