package images

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/triplane-run/triplane/internal/oci"
	"github.com/triplane-run/triplane/internal/oci/ocitest"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// source counts the times that its layers are opened, and can hold them back.
type source struct {
	ocitest.Store
	layer  []byte
	opened atomic.Int32
	// gate, if it is set, must be closed before the layer is given. err is given in its place.
	gate chan struct{}
	err  error
}

func (s *source) layerDigest() string { return events.BlobOf(ocitest.Gzip(s.layer)).Digest }

func (s *source) Blob(ctx context.Context, digest string) (io.ReadCloser, error) {
	if digest != s.layerDigest() {
		return s.Store.Blob(ctx, digest)
	}
	if s.opened.Add(1); s.gate != nil {
		select {
		case <-s.gate:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if s.err != nil {
		return nil, s.err
	}
	return s.Store.Blob(ctx, digest)
}

type world struct {
	*Cache
	t       *testing.T
	options Options
}

// treeSize is what each image of these tests takes, and a cache has room for two.
const treeSize = 104 * contract.KiB

func setup(t *testing.T) *world {
	t.Parallel()
	w := &world{t: t, options: Options{Dir: filepath.Join(t.TempDir(), "images"), Size: 5 * treeSize / 2}}
	w.restart()
	return w
}

func (w *world) restart() { w.Cache = New(w.options) }

func (w *world) layer(file string, size contract.Size) []byte {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	require.NoError(w.t, archive.AddFS(fstest.MapFS{file: {Data: make([]byte, size)}}))
	require.NoError(w.t, archive.Close())
	return layer.Bytes()
}

// image has one file, of its own name.
func (w *world) image(name string) (*sandbox.Image, *source) {
	return w.imageOf(name, w.layer(name, treeSize-4*contract.KiB))
}

func (w *world) imageOf(name string, layer []byte) (*sandbox.Image, *source) {
	s := &source{layer: layer}
	digest := s.Image([]string{"A=old", "A=b=c", "BARE", "EMPTY="}, layer)
	return &sandbox.Image{Image: events.Image{Reference: "registry.test/" + name + ":1", Digest: digest}, Tenant: "acme", Source: s}, s
}

func with(image *sandbox.Image, change func(*sandbox.Image)) *sandbox.Image {
	changed := *image
	change(&changed)
	return &changed
}

func (w *world) hold(image *sandbox.Image) *Tree {
	tree, err := w.Hold(w.t.Context(), image)
	require.NoError(w.t, err)
	return tree
}

func (w *world) use(images ...*sandbox.Image) {
	for _, image := range images {
		w.hold(image).Release()
	}
}

func names(images []events.CachedImage) (all []string) {
	for _, image := range images {
		all = append(all, strings.ReplaceAll(strings.Join(image.References, " "), "registry.test/", ""))
	}
	return all
}

func (w *world) listed(tenant string) []string {
	images, err := w.List(tenant)
	require.NoError(w.t, err)
	return names(images)
}

func (w *world) prune(tenant string) []string {
	images, err := w.Prune(tenant, func(events.CachedImage) bool { return true })
	require.NoError(w.t, err)
	return names(images)
}

func (w *world) folders() []string {
	found, err := filepath.Glob(filepath.Join(w.options.Dir, "*"))
	require.NoError(w.t, err)
	return found
}

func (w *world) until(condition func() bool) {
	require.Eventually(w.t, condition, time.Minute, time.Millisecond)
}

// waiting returns once so many wait for an image.
func (w *world) waiting(image *sandbox.Image, n int) {
	w.until(func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		e := w.entries[keyOf(image)]
		return e != nil && len(e.holders) == n
	})
}

// ask holds an image in the background, until leave is called.
func (w *world) ask(image *sandbox.Image) (leave func() error) {
	ctx, cancel := context.WithCancel(w.t.Context())
	result := make(chan error)
	go func() {
		_, err := w.Hold(ctx, image)
		result <- err
	}()
	return func() error { cancel(); return <-result }
}

func TestAnImageIsPulledOnceHoweverManyAsk(t *testing.T) {
	w := setup(t)
	assert.NoDirExists(t, w.options.Dir, "a cache that is not used costs nothing")
	image, s := w.image("a")
	s.gate = make(chan struct{})
	trees := make([]*Tree, 20)
	var askers sync.WaitGroup
	for i := range trees {
		askers.Go(func() { trees[i], _ = w.Hold(t.Context(), image) })
	}
	w.waiting(image, len(trees))
	w.until(func() bool { return s.opened.Load() > 0 })
	assert.Equal(t, &events.Pull{Reference: image.Reference, TotalBytes: int64(len(s.Get(s.layerDigest()))), Layer: 1, Layers: 1}, w.Pulling(image))
	assert.Empty(t, w.listed(""))
	close(s.gate)
	askers.Wait()

	for _, tree := range trees {
		require.NotNil(t, tree)
		assert.FileExists(t, filepath.Join(tree.Dir, "a"))
		assert.Equal(t, map[string]string{"A": "b=c", "EMPTY": ""}, tree.Env)
	}
	assert.Nil(t, w.Pulling(image))
	w.restart()
	again := w.hold(with(image, func(i *sandbox.Image) { i.Reference = "registry.test/a:other" }))
	assert.Equal(t, trees[0].Env, again.Env)
	assert.EqualValues(t, 1, s.opened.Load())
	info, err := os.Stat(w.options.Dir)
	require.NoError(t, err)
	assert.EqualValues(t, 0o700, info.Mode().Perm())
}

func TestAPullOutlivesWhoeverBeganIt(t *testing.T) {
	w := setup(t)
	first, second := w.layer("one", 1), w.layer("two", 1)
	beginner, stayer := &source{layer: first, gate: make(chan struct{})}, &source{layer: first}
	image := &sandbox.Image{Image: events.Image{Digest: beginner.Image(nil, first, second)}, Tenant: "acme", Source: beginner}
	stayer.Image(nil, first, second)
	leave := w.ask(image)
	w.until(func() bool { return beginner.opened.Load() > 0 })
	held := make(chan error)
	go func() {
		_, err := w.Hold(t.Context(), with(image, func(i *sandbox.Image) { i.Source = stayer }))
		held <- err
	}()
	w.waiting(image, 2)

	require.ErrorIs(t, leave(), context.Canceled)
	beginner.Delete(events.BlobOf(ocitest.Gzip(second)).Digest) // as a job that ended may read no more
	close(beginner.gate)
	require.NoError(t, <-held)
	assert.Zero(t, stayer.opened.Load(), "it did not begin again")
}

func TestTheLastToLeaveStopsAPull(t *testing.T) {
	w := setup(t)
	image, s := w.image("a")
	s.gate = make(chan struct{})
	leave := w.ask(image)
	w.until(func() bool { return s.opened.Load() > 0 })
	require.Len(t, w.folders(), 1)
	require.ErrorIs(t, leave(), context.Canceled)
	assert.Nil(t, w.Pulling(image))
	w.until(func() bool { return len(w.folders()) == 0 })

	close(s.gate)
	w.use(image)
}

func TestTheLeastRecentlyUsedGiveWay(t *testing.T) {
	w := setup(t)
	a, _ := w.image("a")
	b, _ := w.image("b")
	c, _ := w.image("c")
	w.use(a, b, a, c)
	assert.Equal(t, []string{"c:1", "a:1"}, w.listed(""))

	heldA, twice := w.hold(a), w.hold(a)
	twice.Release()
	twice.Release()
	w.use(c, b)
	assert.Equal(t, []string{"b:1", "a:1"}, w.listed(""), "the oldest is in use")

	heldB, heldC := w.hold(b), w.hold(c)
	assert.Len(t, w.folders(), 3, "no job fails for what others hold")
	heldB.Release()
	assert.Len(t, w.folders(), 2)
	assert.DirExists(t, heldA.Dir)
	assert.DirExists(t, heldC.Dir)

	w.options.Size = treeSize
	w.restart()
	assert.Len(t, w.listed(""), 1)
}

func TestWhatIsNotKnownToBeWholeIsSwept(t *testing.T) {
	for name, damage := range map[string]func(w *world, dir string) error{
		"no record":      func(_ *world, dir string) error { return os.Remove(filepath.Join(dir, recordName)) },
		"a torn record":  func(_ *world, dir string) error { return os.Truncate(filepath.Join(dir, recordName), 20) },
		"no tree":        func(_ *world, dir string) error { return os.RemoveAll(filepath.Join(dir, rootName)) },
		"another format": func(w *world, _ string) error { return reformat(w.entries) },
	} {
		t.Run(name, func(t *testing.T) {
			w := setup(t)
			image, s := w.image("a")
			w.use(image)
			old := w.folders()[0]
			require.NoError(t, damage(w, old))
			w.restart()
			assert.FileExists(t, filepath.Join(w.hold(image).Dir, "a"))
			assert.EqualValues(t, 2, s.opened.Load())
			assert.NoDirExists(t, old)
		})
	}
}

func reformat(entries map[key]*entry) (err error) {
	for _, e := range entries {
		e.Recipe.Format++
		err = errors.Join(err, e.save())
	}
	return err
}

func TestAnImagesFaultsAreToldFromThePlatforms(t *testing.T) {
	type spoiler func(w *world, image *sandbox.Image, s *source)
	replace := func(layer func(*world) []byte) spoiler {
		return func(w *world, image *sandbox.Image, s *source) { image.Digest = s.Image(nil, layer(w)) }
	}
	for name, c := range map[string]struct {
		spoil spoiler
		want  events.Reason
		says  string
	}{
		"gone":    {func(_ *world, _ *sandbox.Image, s *source) { s.Delete(s.layerDigest()) }, events.ReasonImageUnavailable, "no file"},
		"denied":  {func(_ *world, _ *sandbox.Image, s *source) { s.err = oci.Errorf(oci.Denied, "denied") }, events.ReasonImageUnavailable, "denied"},
		"away":    {func(_ *world, _ *sandbox.Image, s *source) { s.err = oci.Errorf(oci.Unreachable, "away") }, "", "away"},
		"not tar": {replace(func(*world) []byte { return bytes.Repeat([]byte("x"), 600) }), events.ReasonImageInvalid, "layer 1"},
		"a bomb":  {replace(func(w *world) []byte { return w.layer("zeros", 3*treeSize) }), events.ReasonImageTooLarge, "images.cache_size"},
		"swapped": {
			func(w *world, _ *sandbox.Image, s *source) { s.Set(s.layerDigest(), ocitest.Gzip(w.layer("b", 1))) },
			events.ReasonImageInvalid, "does not match",
		},
		"foreign": {
			func(_ *world, image *sandbox.Image, s *source) {
				image.Digest = s.Index(s.Build("linux/s390x", nil, s.layer))
			},
			events.ReasonImageInvalid, "linux/s390x",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := setup(t)
			image, s := w.image("a")
			c.spoil(w, image, s)
			_, err := w.Hold(t.Context(), image)
			require.ErrorContains(t, err, c.says)
			require.ErrorContains(t, err, image.Reference)
			var reason events.Reason
			if failure, ok := errors.AsType[*events.Failure](err); ok {
				reason = failure.Reason
			}
			assert.Equal(t, c.want, reason)
			assert.Empty(t, w.folders())

			mended, _ := w.image("a")
			w.use(mended)
		})
	}
}

func TestADigestIsNoKeyToAnothersContent(t *testing.T) {
	w := setup(t)
	private, _ := w.image("a")
	imported := with(private, func(i *sandbox.Image) { i.Imported = true })
	w.use(private, imported)

	_, manifestOnly := w.image("a")
	manifestOnly.Delete(manifestOnly.layerDigest())
	for _, claim := range []func(*sandbox.Image){
		func(i *sandbox.Image) { i.Reference = "other.test/a:1" },
		func(i *sandbox.Image) { i.Reference = "registry.test/other:1" },
		func(i *sandbox.Image) { i.Imported = true },
	} {
		_, err := w.Hold(t.Context(), with(private, func(i *sandbox.Image) { i.Tenant, i.Source = "other", manifestOnly; claim(i) }))
		require.ErrorContains(t, err, "no file")
	}
	assert.Empty(t, w.listed("other"))
}

func TestATenantListsAndPrunesItsOwn(t *testing.T) {
	w := setup(t)
	shared, s := w.image("a")
	busy, _ := w.image("b")
	w.use(shared, with(shared, func(i *sandbox.Image) { i.Tenant, i.Reference = "other", "registry.test/a:2" }))
	tree := w.hold(busy)
	assert.EqualValues(t, 1, s.opened.Load())
	assert.Equal(t, []string{"b:1", "a:1"}, w.listed("acme"))
	assert.Equal(t, []string{"b:1", "a:1 a:2"}, w.listed(""))

	assert.Equal(t, []string{"a:1"}, w.prune("acme"))
	assert.Len(t, w.folders(), 2, "another tenant has one, and a box the other")
	tree.Release()
	w.restart()
	assert.Equal(t, []string{"b:1"}, w.listed("acme"))
	assert.Equal(t, []string{"a:2"}, w.prune("other"))
	assert.Equal(t, []string{"b:1"}, w.prune(""))
	assert.Empty(t, w.folders())
}

func TestAPrefetchGoesOnBetweenQuestions(t *testing.T) {
	w := setup(t)
	image, s := w.image("a")
	s.gate, s.err = make(chan struct{}), errors.New("away")
	w.until(func() bool {
		cached, err := w.Prefetch(t.Context(), image, 0)
		return assert.Nil(t, cached) && assert.NoError(t, err) && s.opened.Load() > 0
	})
	close(s.gate)
	w.until(func() bool { return w.Pulling(image) == nil })
	_, err := w.Prefetch(t.Context(), image, time.Minute)
	require.ErrorContains(t, err, "away")
	assert.EqualValues(t, 1, s.opened.Load(), "the failure waited to be asked for")

	s.err = nil
	cached, err := w.Prefetch(t.Context(), image, time.Minute)
	require.NoError(t, err)
	assert.Equal(t, &events.CachedImage{
		References: []string{image.Reference}, Digest: image.Digest, Platform: ocitest.Platform, Size: int64(treeSize), LastUsed: cached.LastUsed,
	}, cached)
}

func TestATenantsPrefetchesTakeTurns(t *testing.T) {
	w := setup(t)
	first, held := w.image("first")
	second, waits := w.image("second")
	whole, _ := w.image("whole")
	theirs, _ := w.image("theirs")
	held.gate, theirs.Tenant = make(chan struct{}), "other"
	w.use(whole)
	prefetched := func(image *sandbox.Image, wait time.Duration) bool {
		cached, err := w.Prefetch(t.Context(), image, wait)
		require.NoError(t, err)
		return cached != nil
	}

	// It is waited for throughout, or it might lapse and give up its turn.
	firstDone := make(chan *events.CachedImage, 1)
	go func() {
		cached, err := w.Prefetch(t.Context(), first, time.Hour)
		assert.NoError(t, err)
		firstDone <- cached
	}()
	w.waiting(first, 1)
	assert.Empty(t, firstDone)
	assert.False(t, prefetched(second, 100*time.Millisecond))
	assert.True(t, prefetched(whole, time.Minute), "what is cached needs no turn")
	assert.True(t, prefetched(theirs, time.Minute), "nor does another tenant wait")
	assert.Zero(t, waits.opened.Load())

	close(held.gate)
	assert.NotNil(t, <-firstDone)
	assert.True(t, prefetched(second, time.Minute))
}

func TestAPrefetchLapsesOnlyOnceNobodyWaits(t *testing.T) {
	w := setup(t)
	image, s := w.image("a")
	synctest.Test(t, func(t *testing.T) {
		s.gate = make(chan struct{})
		cached, err := w.Prefetch(t.Context(), image, 2*prefetchPatience)
		require.NoError(t, err)
		assert.Nil(t, cached)
		assert.NotNil(t, w.Pulling(image))
		time.Sleep(prefetchPatience + time.Second)
		assert.Nil(t, w.Pulling(image))
	})
}
