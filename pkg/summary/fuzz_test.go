package summary

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// Anybody can make a bundle that is read without a key. Whatever it says, its summary is never verified, accounts
// for all of its traffic, and differs from itself in nothing.
func FuzzBundle(f *testing.F) {
	run, err := json.Marshal(newDraft().Run)
	require.NoError(f, err)
	f.Add(run, []byte(`{"verdict": "deny", "host": "a.test", "port": 443, "count": 2}`+"\n"), []byte(`{"position": {"phase": "receipt"}}`+"\n"))
	f.Add(
		[]byte(`{"inputs": {"source": {}}, "open": {"network": [{"narrow": {}}]}, "diff": {"changes": [{"path": "a"}], "out_of_scope": ["a"]}, "commands": [{}]}`),
		[]byte("null\n{"),
		[]byte(`{"request": {"submit": {}}, "position": {"phase": "execute", "assignment": {}}, "release": {}}`+"\n"+`{"run": {}, "position": {"wait": {}}}`),
	)
	f.Fuzz(func(t *testing.T, run, network, log []byte) {
		dir := fstest.MapFS{receipt.NetworkFile: {Data: network}, receipt.EventsFile: {Data: log}}
		payload := fmt.Appendf(nil, `{"predicateType": %q, "subject": [{"name": %q, "digest": {"sha256": %q}}], "predicate": %s}`,
			receipt.RunType, receipt.NetworkFile, strings.TrimPrefix(events.BlobOf(network).Digest, "sha256:"), run)
		envelope, err := receipt.Envelope(payload, make([]byte, ed25519.SignatureSize), keys[0])
		require.NoError(t, err)
		dir[receipt.RunFile] = &fstest.MapFile{Data: envelope}
		s, err := OfFolder(dir, nil)
		if err != nil {
			require.ErrorIs(t, err, ErrNotBundle)
			return
		}
		last := receipt.Receipt{Job: events.Ref{Tenant: s.Tenant, ID: s.ID}, Run: s.Evidence.Digest}
		dir[receipt.ReceiptFile] = sign(t, dir, receipt.ReceiptType, last, receipt.EventsFile)

		s, err = OfFolder(dir, nil)
		require.NoError(t, err)
		require.NotEqual(t, Verified, s.Evidence.Signature.State)
		listed := s.Network.Unlisted
		for _, r := range s.Network.Requests {
			listed += r.Count
		}
		require.Equal(t, s.Network.Allowed+s.Network.Denied, listed)
		c, err := Compare(s, s)
		require.NoError(t, err)
		for _, d := range c.Differences {
			require.NotEqual(t, Differs, d.Likeness, d)
		}

		s, err = OfFolder(dir, keys)
		require.NoError(t, err)
		require.Equal(t, Broken, s.Evidence.Signature.State)
	})
}
