package executor

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
)

func TestCheckpointsStayFewAndALargeOneIsLeftAlone(t *testing.T) {
	const large, small = 1 << 30, 2048
	layers, copied := []events.Blob{{Size: large}}, int64(0)
	for range events.MaxCommands {
		layers = append(layers, events.Blob{Size: small})
		from, merged := mergeFrom(layers), events.Blob{}
		for _, l := range layers[from:] {
			merged.Size += l.Size
		}
		layers, copied = append(layers[:from], merged), copied+merged.Size
		require.LessOrEqual(t, len(layers), 16)
	}
	require.EqualValues(t, large, layers[0].Size)
	require.Less(t, copied, int64(20*small*events.MaxCommands))
}
