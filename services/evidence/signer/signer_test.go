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
	s, err := Open(t.TempDir())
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

func TestTheKeyIsMadeOnceAndKeptPrivate(t *testing.T) {
	dir := t.TempDir()
	first, err := Open(dir)
	require.NoError(t, err)
	second, err := Open(dir)
	require.NoError(t, err)
	require.Equal(t, bundle(t, first, "a"), bundle(t, second, "a"), "the same statement gives the same bytes")

	info, err := os.Stat(filepath.Join(dir, keyFile))
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o400), info.Mode().Perm())
	text, err := first.PublicPEM()
	require.NoError(t, err)
	public, err := receipt.ParseKey(text)
	require.NoError(t, err)
	require.Equal(t, first.public, public)
}

func TestADamagedKeyIsNotReplaced(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, keyFile), []byte("garbage"), 0o600))
	_, err := Open(dir)
	require.ErrorContains(t, err, "restore it")
}

func TestNoByteOfAnEnvelopeCanChange(t *testing.T) {
	s := open(t)
	envelope := bundle(t, s, "a")[receipt.ReceiptFile].Data
	_, err := receipt.Open[receipt.Receipt](envelope, s.public)
	require.NoError(t, err)
	for i := range envelope {
		changed := bytes.Clone(envelope)
		changed[i] ^= 0x20
		_, err := receipt.Open[receipt.Receipt](changed, s.public)
		require.Error(t, err, "byte %d", i)
	}
}

func TestABundleHoldsOnlyAsItWasSealed(t *testing.T) {
	s := open(t)
	good := bundle(t, s, "a")
	verified, err := receipt.Verify(good, s.public)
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
		_, err := receipt.Verify(changed, s.public)
		require.ErrorContains(t, err, want)
	}
}
