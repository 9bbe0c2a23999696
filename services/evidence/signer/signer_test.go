package signer

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func open(t *testing.T) *Signer {
	t.Helper()
	path := filepath.Join(t.TempDir(), "key")
	text, err := New(nil)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, text, 0o600))
	s, err := Open(path)
	require.NoError(t, err)
	return s
}

func bundle(t *testing.T, s *Signer, id string) fstest.MapFS {
	t.Helper()
	job, patch, log := events.Ref{ID: id}, []byte("a patch"), []byte("a log")
	run, err := Sign(s, map[string]string{receipt.PatchFile: events.BlobOf(patch).Digest}, receipt.Run{Job: job})
	require.NoError(t, err)
	last, err := Sign(s, map[string]string{receipt.EventsFile: events.BlobOf(log).Digest}, receipt.Receipt{Job: job, Run: events.BlobOf(run).Digest})
	require.NoError(t, err)
	return fstest.MapFS{receipt.PatchFile: {Data: patch}, receipt.EventsFile: {Data: log}, receipt.RunFile: {Data: run}, receipt.ReceiptFile: {Data: last}}
}

func TestTheSameStatementGivesTheSameBytes(t *testing.T) {
	s := open(t)
	first := bundle(t, s, "a")
	require.Equal(t, first, bundle(t, s, "a"))
}

func TestABundleMayBeSignedByTwoKeys(t *testing.T) {
	old, next := open(t), open(t)
	b := bundle(t, old, "a")
	last, err := receipt.Open[receipt.Receipt](b[receipt.ReceiptFile].Data, old.Public)
	require.NoError(t, err)
	b[receipt.ReceiptFile].Data, err = Sign(next, map[string]string{receipt.EventsFile: last.Subject[0].Digest.String()}, last.Predicate)
	require.NoError(t, err)

	both, err := receipt.ParseKeys(receipt.Keys{next.Public, old.Public}.PEM())
	require.NoError(t, err)
	_, err = both.Verify(b)
	require.NoError(t, err)
	for _, keys := range []receipt.Keys{{old.Public}, {next.Public, open(t).Public}, {}} {
		_, err = keys.Verify(b)
		require.ErrorIs(t, err, receipt.ErrSignature)
	}
	for _, text := range []string{"", "garbage", string(both.PEM()[:150])} {
		_, err = receipt.ParseKeys([]byte(text))
		require.Error(t, err, text)
	}
}

func TestNoByteOfAnEnvelopeCanChange(t *testing.T) {
	s := open(t)
	envelope := bundle(t, s, "a")[receipt.ReceiptFile].Data
	_, err := receipt.Open[receipt.Receipt](envelope, s.Public)
	require.NoError(t, err)
	for i := range envelope {
		changed := bytes.Clone(envelope)
		changed[i] ^= 0x20
		_, err := receipt.Open[receipt.Receipt](changed, s.Public)
		require.Error(t, err, "byte %d", i)
	}
}

func TestABundleHoldsOnlyAsItWasSealed(t *testing.T) {
	s := open(t)
	good := bundle(t, s, "a")
	verified, err := receipt.Verify(good, s.Public)
	require.NoError(t, err)
	require.Equal(t, 4, verified.Files)

	for want, change := range map[string]func(fstest.MapFS){
		"is not the run that":   func(b fstest.MapFS) { b[receipt.ReceiptFile] = bundle(t, s, "b")[receipt.ReceiptFile] },
		"does not hold":         func(b fstest.MapFS) { maps.Copy(b, bundle(t, open(t), "a")) },
		"of the type":           func(b fstest.MapFS) { b[receipt.RunFile] = b[receipt.ReceiptFile] },
		"is not a regular file": func(b fstest.MapFS) { b[receipt.PatchFile] = &fstest.MapFile{Mode: fs.ModeSymlink} },
		"was added":             func(b fstest.MapFS) { b["logs/.more"] = &fstest.MapFile{} },
		"receipt.dsse.json is missing": func(b fstest.MapFS) {
			delete(b, receipt.ReceiptFile)
			delete(b, receipt.EventsFile)
		},
	} {
		changed := maps.Clone(good)
		change(changed)
		_, err := receipt.Verify(changed, s.Public)
		require.ErrorContains(t, err, want)
	}
}
