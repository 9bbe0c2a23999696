package evidence

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/receipt"
)

// replica starts another service on the same stores, with a key file of its own that has this text.
func (f *fixture) replica(key []byte) (*Service, error) {
	s := &Service{Options: f.Options, log: f.log}
	s.KeyFile = filepath.Join(f.t.TempDir(), KeyFile)
	require.NoError(f.t, os.WriteFile(s.KeyFile, key, 0o440))
	return s, s.publishKey()
}

func read(t *testing.T, path string) []byte {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return text
}

func TestTheKeyIsMadeOnceAndKeptPrivate(t *testing.T) {
	dir := t.TempDir()
	first, err := MakeKey(dir)
	require.NoError(t, err)
	second, err := MakeKey(dir)
	require.NoError(t, err)
	assert.Equal(t, first, second)
	info, err := os.Stat(filepath.Join(dir, KeyFile))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o400), info.Mode().Perm())
}

func TestADamagedKeyIsNotReplaced(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, KeyFile), []byte("garbage"), 0o600))
	_, err := MakeKey(dir)
	require.ErrorContains(t, err, "restore it")
	_, err = RotateKey(filepath.Join(dir, KeyFile), nil)
	require.ErrorIs(t, err, ErrNoKey)
}

func TestReplicasGetARotatedKeyOneByOne(t *testing.T) {
	f := setup(t, false, "eu", "us", "ap")
	old, waiting := read(t, f.KeyFile), f.sealed(f.ran(0))
	lagging, err := f.replica(old)
	require.NoError(t, err)

	_, err = RotateKey(f.KeyFile, nil)
	require.NoError(t, err)
	current, err := RotateKey(f.KeyFile, nil)
	require.NoError(t, err)
	assert.Equal(t, everywhere, f.whole(f.ended(waiting)))
	_, err = lagging.seal(t.Context(), f.ran(0))
	require.NoError(t, err, "one that is running goes on")
	_, err = f.replica(old)
	require.ErrorContains(t, err, "rotated out")
	fresh, err := f.replica(read(t, f.KeyFile))
	require.NoError(t, err)

	keys, err := f.Stores.Keys()
	require.NoError(t, err)
	require.Len(t, keys, 3)
	assert.Equal(t, current, keys[:1].PEM())

	_, err = RotateKey(fresh.KeyFile, nil)
	require.NoError(t, err)
	info, err := os.Stat(fresh.KeyFile)
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o440), info.Mode().Perm())
}

func TestALostKeyIsReplacedOnlyOnPurpose(t *testing.T) {
	f := setup(t, false, "eu")
	before := f.job(0)
	stranger := filepath.Join(t.TempDir(), KeyFile)
	_, err := MakeKey(filepath.Dir(stranger))
	require.NoError(t, err)
	_, err = RotateKey(stranger, nil)
	require.NoError(t, err)
	_, err = f.replica(read(t, stranger))
	require.ErrorIs(t, err, errWrongKey)

	known, err := f.Stores.Keys()
	require.NoError(t, err)
	require.NoError(t, os.Remove(f.KeyFile))
	current, err := RotateKey(f.KeyFile, known)
	require.NoError(t, err)
	assert.Equal(t, []bool{true}, f.whole(f.job(0)))
	assert.Equal(t, []bool{true}, f.whole(before))
	keys, err := f.d.Keys()
	require.NoError(t, err)
	assert.Equal(t, append(receipt.Keys{known[0]}.PEM(), current...), keys.PEM())
}
