package workspace

import (
	"context"
	"io"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/pkg/contract"
)

func (f *fixture) folder(content string) Origin {
	return f.origin(contract.Source{Dir: gittest.Folder(f, files{"a": content})})
}

// cached uses a source once, and reports whether that needed no upload.
func (f *fixture) cached(o Origin) bool {
	before := f.opens.Load()
	f.base(o).Release()
	return f.opens.Load() == before
}

func TestABaseIsBuiltOnceForEachTenant(t *testing.T) {
	f := setup(t)
	o := f.folder("1")
	var jobs sync.WaitGroup
	for _, tenant := range []string{"a", "a", "a", "b", "b", "b"} {
		jobs.Go(func() {
			if b, err := f.cache.Base(t.Context(), tenant, o); assert.NoError(t, err) {
				b.Release()
			}
		})
	}
	jobs.Wait()
	assert.EqualValues(t, 2, f.opens.Load())
}

func TestOneJobsCancellationFailsNoOther(t *testing.T) {
	f := setup(t)
	o := f.folder("1")
	ctx, cancel := context.WithCancel(t.Context())
	other := make(chan error, 1)
	cancelled := o
	cancelled.Open = func(digest string) (io.ReadCloser, error) {
		go func() {
			_, err := f.cache.Base(t.Context(), "tenant", o)
			other <- err
		}()
		cancel()
		return o.Open(digest)
	}
	_, err := f.cache.Base(ctx, "tenant", cancelled)
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, <-other)
}

func TestARestartKeepsWholeBasesOnly(t *testing.T) {
	f := setup(t)
	o := f.folder("1\n")
	require.False(t, f.cached(o))
	sh(t, f.dir, "mkdir tmp/half bases/damaged; touch tmp/half/layer.tar")

	f.restart()

	assert.True(t, f.cached(o))
	assert.Contains(t, diffOf(t, f.base(o), nil, layers(t, files{"a": "2\n"})).patch, "-1\n+2\n")
	assert.NoDirExists(t, f.dir+"/tmp/half")
	assert.NoDirExists(t, f.dir+"/bases/damaged")
}

func TestTheLeastRecentlyUsedBaseGoesButNeverOneInUse(t *testing.T) {
	f := setup(t)
	f.cache.maxBases = 3
	held := f.base(f.folder("held"))
	a, b, c := f.folder("a"), f.folder("b"), f.folder("c")
	var hits []bool
	for _, o := range []Origin{a, b, a, c, a, b} {
		hits = append(hits, f.cached(o))
	}
	assert.Equal(t, []bool{false, false, true, false, true, false}, hits)

	f.cache.maxBytes = 1
	f.cached(a)
	assert.False(t, f.cached(a))
	assert.Equal(t, files{"a": "held"}, gittest.Read(t, unpack(t, held.Layer)))
	held.Release()
	assert.Empty(t, gittest.Read(t, f.dir))
}

func TestADiscardedBaseGoesWithItsLastUser(t *testing.T) {
	f := setup(t)
	first, second := f.base(f.folder("1")), f.base(f.folder("1"))
	first.Discard()
	assert.Equal(t, files{"a": "1"}, gittest.Read(t, unpack(t, second.Layer)))
	second.Discard()
	assert.Empty(t, gittest.Read(t, f.dir))
}
