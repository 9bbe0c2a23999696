package receipt

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func testKey(seed byte) (ed25519.PrivateKey, ed25519.PublicKey) {
	private := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize))
	return private, private.Public().(ed25519.PublicKey)
}

func twoKeys() Keys {
	_, first := testKey(1)
	_, second := testKey(2)
	return Keys{first, second}
}

func TestKeysAreReadHoweverTheyWereSaved(t *testing.T) {
	keys := twoKeys()
	windows := bytes.ReplaceAll(keys.PEM(), []byte("\n"), []byte("\r\n"))
	for _, form := range []encoding.Encoding{
		unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		saved, err := form.NewEncoder().Bytes(windows)
		require.NoError(t, err)
		all, err := ParseKeys(saved)
		require.NoError(t, err, form)
		assert.Equal(t, keys, all, form)
		first, err := ParseKey(saved)
		require.NoError(t, err, form)
		assert.Equal(t, keys[0], first, form)
	}
}

func TestAHugeEnvelopeIsRefusedUnread(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, RunFile), nil, 0o600))
	require.NoError(t, os.Truncate(filepath.Join(dir, RunFile), int64(maxRead)+1))
	_, err := twoKeys().VerifyUnfinished(os.DirFS(dir))
	require.EqualError(t, err, "run.dsse.json is larger than 1GiB, which is the most that is read of a bundle's file")
}

func FuzzKeys(f *testing.F) {
	f.Add(twoKeys().PEM())
	f.Add(append([]byte("\ufeff"), twoKeys().PEM()[:150]...))
	f.Fuzz(func(t *testing.T, text []byte) {
		keys, err := ParseKeys(text)
		if err != nil {
			return
		}
		first, err := ParseKey(text)
		require.NoError(t, err)
		require.Equal(t, keys[0], first)
		again, err := ParseKeys(keys.PEM())
		require.NoError(t, err)
		require.Equal(t, keys, again)
	})
}

// An envelope opens only as the very bytes that were written: no space, order or encoding may differ.
func FuzzEnvelope(f *testing.F) {
	private, public := testKey(1)
	payload, err := json.Marshal(Statement[Receipt]{Type: StatementType, PredicateType: ReceiptType})
	require.NoError(f, err)
	genuine, err := Envelope(payload, ed25519.Sign(private, Message(payload)), public)
	require.NoError(f, err)
	f.Add(genuine)
	f.Add(bytes.TrimSpace(genuine))
	f.Add(bytes.Replace(genuine, []byte(`"payload"`), []byte(`"Payload"`), 1))
	f.Fuzz(func(t *testing.T, envelope []byte) {
		_, err := OpenWithAny[Receipt](envelope, twoKeys())
		require.Equal(t, bytes.Equal(envelope, genuine), err == nil, "%v", err)
		_, err = OpenWithAny[Run](envelope, twoKeys())
		require.Error(t, err, "a receipt is no run")
	})
}
