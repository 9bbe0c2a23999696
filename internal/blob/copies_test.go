package blob

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
)

// spread is a bucket with a folder in each of some regions.
type spread struct {
	Bucket
	t    *testing.T
	dirs []string
}

func inRegions(t *testing.T, regions ...string) spread {
	s := spread{t: t}
	var places []Place
	for _, region := range regions {
		s.dirs = append(s.dirs, filepath.Join(t.TempDir(), region))
		places = append(places, Place{marked(t, s.dirs[len(s.dirs)-1]), region})
	}
	s.Bucket = New(t.TempDir(), places...)
	return s
}

func marked(t *testing.T, dir string) Backend {
	require.NoError(t, os.MkdirAll(dir, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, Marker), nil, 0o600))
	return Mount(dir)
}

func (s spread) cut(i int) (restore func()) {
	require.NoError(s.t, os.Rename(s.dirs[i], s.dirs[i]+".away"))
	return func() { require.NoError(s.t, os.Rename(s.dirs[i]+".away", s.dirs[i])) }
}

func TestAWriteMustOutlastAnyOneRegion(t *testing.T) {
	for _, c := range []struct {
		regions []string
		away    []int
		stored  bool
	}{
		{[]string{"eu"}, []int{0}, false},
		{[]string{"eu", "us"}, nil, true},
		{[]string{"eu", "us"}, []int{1}, false},
		{[]string{"eu", "eu", "us"}, []int{2}, false},
		{[]string{"eu", "eu", "us"}, []int{0}, true},
		{[]string{"eu", "us", "ap"}, []int{0}, true},
		{[]string{"eu", "us", "ap"}, []int{0, 2}, false},
	} {
		s := inRegions(t, c.regions...)
		for _, i := range c.away {
			s.cut(i)
		}
		_, byDigest := s.PutBytes([]byte("abc"))
		_, byName := s.PutNamed("receipt", []byte("abc"))
		for _, err := range []error{byDigest, byName} {
			assert.Equal(t, c.stored, err == nil, "%v: %v", c, err)
			assert.False(t, Lost(err), "%v: %v", c, err)
		}
	}
}

func TestAFileIsReadFromACopyThatIsWhole(t *testing.T) {
	s := inRegions(t, "eu", "us", "ap")
	stored, err := s.PutBytes([]byte("abc"))
	require.NoError(t, err)
	damage(t, s.dirs[0], stored, "a")
	damage(t, s.dirs[1], stored, "abd")

	data, err := s.Read(stored.Digest)
	require.NoError(t, err)
	assert.Equal(t, "abc", string(data))
	found, err := s.Stat(stored.Digest)
	require.NoError(t, err)
	assert.Equal(t, stored, found)

	restore := s.cut(2)
	for _, digest := range []string{stored.Digest, events.BlobOf([]byte("other")).Digest} {
		err = s.Verify(digest)
		require.ErrorContains(t, err, "away")
		assert.False(t, Lost(err), "the copy that is away may have it")
	}
	restore()
	require.ErrorIs(t, s.Verify(events.BlobOf([]byte("other")).Digest), fs.ErrNotExist)

	require.NoError(t, errors.Join(s.Spread(0)...))
	require.NoError(t, s.Copies()[0].Verify(stored.Digest))
	require.ErrorIs(t, s.Copies()[1].Verify(stored.Digest), ErrCorrupt, "it was not doubted")
}

func TestCopiesAgreeOnAName(t *testing.T) {
	s := inRegions(t, "eu", "us", "ap")
	got := make([][]byte, 6)
	var writers sync.WaitGroup
	for i := range got {
		writers.Go(func() { got[i], _ = s.PutNamed("raced", fmt.Append(nil, i)) })
	}
	writers.Wait()
	versions, err := s.Versions("raced")
	require.NoError(t, err)
	require.Len(t, versions, 1)
	assert.Equal(t, bytes.Repeat(versions[0], len(got)), bytes.Join(got, nil))

	_, err = s.Copies()[0].PutNamed("split", []byte("never acknowledged"))
	require.NoError(t, err)
	restore := s.cut(0)
	_, err = s.PutNamed("split", []byte("acknowledged"))
	require.NoError(t, err)
	restore()
	stored, err := s.PutNamed("split", []byte("late"))
	require.NoError(t, err)
	assert.Equal(t, "acknowledged", string(stored))
}

func TestAListMissesNothingThatWasAcknowledged(t *testing.T) {
	s := inRegions(t, "eu", "us", "ap")
	restore := s.cut(0)
	_, err := s.PutNamed("hold", nil)
	require.NoError(t, err)
	restore()

	s.cut(1)
	names, err := s.Names("")
	require.NoError(t, err)
	assert.Equal(t, []string{"hold"}, names)
	s.cut(2)
	_, err = s.Names("")
	require.ErrorContains(t, err, "away")
}

// counting counts the files that are opened, and is not a local folder to a Bucket.
type counting struct {
	Backend
	opened int
}

func (c *counting) Open(key string) (io.ReadCloser, error) {
	c.opened++
	return c.Backend.Open(key)
}

func TestARemoteFileIsReadOnceAndSentOnlyWhole(t *testing.T) {
	dir, scratch := t.TempDir(), t.TempDir()
	remote := &counting{Backend: marked(t, dir)}
	b := New(scratch, Place{Backend: remote})
	stored, err := b.PutBytes([]byte("abc"))
	require.NoError(t, err)
	var out bytes.Buffer
	send := func(w io.Writer) error { return b.Send(w, stored.Digest) }

	require.NoError(t, b.Rehearse(&out, send))
	assert.Equal(t, 1, remote.opened)
	damage(t, dir, stored, "abd")
	require.ErrorIs(t, b.Rehearse(&out, send), ErrCorrupt)
	assert.Equal(t, "abc", out.String())
	requireEmpty(t, Folder(scratch))
}

func TestAnEmptyMountPointIsAway(t *testing.T) {
	point := t.TempDir()
	digest := events.BlobOf([]byte("abc")).Digest
	for _, dir := range []string{point, filepath.Join(point, "below")} {
		b := New(t.TempDir(), Place{Backend: Mount(dir)})
		_, put := b.In("job").PutBytes([]byte("abc"))
		_, named := b.PutNamed("receipt", []byte("abc"))
		_, listed := b.Names("")
		_, stat := b.Stat(digest)
		for _, err := range []error{put, named, listed, stat, b.Verify(digest), b.In("job").Share(b, digest), b.Delete("receipt")} {
			require.ErrorContains(t, err, "touch")
			assert.False(t, Lost(err))
		}
	}
	left, err := os.ReadDir(point)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestACopyIsNotContentWithOneRegion(t *testing.T) {
	source := Folder(t.TempDir())
	stored, err := source.PutBytes([]byte("abc"))
	require.NoError(t, err)
	for _, from := range []Bucket{source, Folder(t.TempDir())} {
		s := inRegions(t, "eu", "us", "ap")
		require.NoError(t, s.Copies()[0].Copy(source, stored.Digest))
		require.NoError(t, s.Copy(from, stored.Digest))
		s.cut(0)
		require.NoError(t, s.Verify(stored.Digest))
	}
}
