package archive

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
)

// FuzzShard enters ids in a shard and in a map, which must then agree. Each pair of bytes is an id and its place.
func FuzzShard(f *testing.F) {
	f.Add([]byte{3, 1, 1, 2, 3, 7, 2, 9, 1, 0, 1, 5})
	f.Fuzz(func(t *testing.T, entries []byte) {
		idOf := func(n byte) string { return "aa" + events.KeyedID("acme", "", int(n))[prefixSize:] }
		var s shard
		want := map[string]Place{}
		for i := 0; i+1 < len(entries); i += 2 {
			id, place := idOf(entries[i]), expired
			if n := int(entries[i+1]); n > 0 {
				place = Place{batch: n << 20, part: n << 8}
			}
			if s = s.with(id, place); !want[id].Known() || place.Expired() {
				want[id] = place
			}
		}
		require.NoError(t, s.check("subject"))
		require.Error(t, append(s, 0).check("subject"))
		for n := range 256 {
			_, got := s.find(idOf(byte(n)))
			require.Equal(t, want[idOf(byte(n))], got)
		}
	})
}
