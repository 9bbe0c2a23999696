package events

import (
	"encoding/hex"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

// The bytes are those of a stored message, which every later release must read.
func TestTheEnvelopeKeepsItsForm(t *testing.T) {
	const stored = "82a17601a4626f647983a26964a172a26279a36f7073a5726572756e81a5636865636ba4756e6974"
	request := Request{ID: "r", By: "ops", Rerun: &Rerun{Check: "unit"}}
	data, err := Encode(request)
	require.NoError(t, err)
	require.Equal(t, stored, hex.EncodeToString(data))
	back, err := Decode[Request](data)
	require.NoError(t, err)
	require.Equal(t, request, back)
}

func TestOnlyKnownVersionsAreRead(t *testing.T) {
	newer, err := marshal(envelope{Version: Version + 1, Body: []byte{0x80}})
	require.NoError(t, err)
	_, err = Decode[Request](newer)
	require.ErrorIs(t, err, ErrNewer)
	for _, garbage := range []string{"", "\x80", "not msgpack"} {
		_, err = Decode[Request]([]byte(garbage))
		require.Error(t, err, "%q", garbage)
	}
}

// A changed id would let a key that was used before an upgrade run again after it.
func TestAKeyedIDNeverChanges(t *testing.T) {
	require.Equal(t, "r3oxks2kdql3vnadxvck", KeyedID("default", "order-1", 0))
	ids := map[string]bool{}
	for _, id := range []string{KeyedID("a", "k", 0), KeyedID("b", "k", 0), KeyedID("a", "l", 0), KeyedID("a", "k", 1), NewID(), NewID()} {
		require.True(t, ValidID(id), id)
		ids[id] = true
	}
	require.Len(t, ids, 6)
}

func TestAStatusAlwaysHasItsDocumentedFields(t *testing.T) {
	text, err := json.Marshal(Status{Steps: []StepStatus{{}}})
	require.NoError(t, err)
	for _, field := range []string{"id", "state", "reason", "message", "waiting_for", "attempt", "region", "driver", "labels", "output", "evidence_digest", "steps", "checks", "exit_code"} {
		require.Contains(t, string(text), `"`+field+`":`)
	}
}
