package trust_test

import (
	"crypto/sha1" //nolint:gosec // The format's checksum.
	"encoding/binary"
	"encoding/pem"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/services/executor/sandbox/trust"
)

func certificate(content string) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(content)})
}

func TestOneHeadServesEveryGateway(t *testing.T) {
	roots := trust.ParseRoots(slices.Concat(certificate("one"), certificate("two")))
	bundle, java := roots.Heads()
	for _, ca := range []string{"first job", "second job"} {
		tails, err := roots.Tails(certificate(ca))
		require.NoError(t, err)
		assert.Equal(t, certificate(ca), tails[trust.CA])
		assert.Equal(t, slices.Concat(certificate("one"), certificate("two"), []byte("\n"), certificate(ca)), slices.Concat(bundle, tails[trust.Bundle]))

		store := slices.Concat(java, tails[trust.Java])
		content, sum := store[:len(store)-sha1.Size], store[len(store)-sha1.Size:]
		assert.EqualValues(t, 3, binary.BigEndian.Uint32(content[8:]), "the count of entries")
		assert.Equal(t, ca, string(content[len(content)-len(ca):]))
		want := sha1.Sum(slices.Concat([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"), content)) //nolint:gosec // As above.
		assert.Equal(t, want[:], sum)
	}
}

func TestTheCAMustBeOneCertificate(t *testing.T) {
	for _, ca := range [][]byte{nil, slices.Concat(certificate("one"), certificate("two"))} {
		_, err := trust.ParseRoots(nil).Tails(ca)
		assert.ErrorContains(t, err, "must be one")
	}
}
