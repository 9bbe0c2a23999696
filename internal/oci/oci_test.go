package oci_test

import (
	"bytes"
	"encoding/json"
	"io"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/oci"
	"github.com/triplane-run/triplane/internal/oci/ocitest"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const amd64, arm64 = "linux/amd64", "linux/arm64"

var content = bytes.Repeat([]byte("a layer "), 1000)

// readAll opens an image, and returns its first layer.
func readAll(t *testing.T, s *ocitest.Store, digest string) ([]byte, error) {
	image, err := oci.Open(t.Context(), s, digest, amd64, contract.MiB)
	if err != nil {
		return nil, err
	}
	var fetched int64
	r, err := image.Read(t.Context(), image.Layers[0], func(n int64) { fetched += n })
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	if err == nil {
		assert.Equal(t, image.Size(), fetched)
	}
	return data, err
}

// edited stores an image of one layer, whose manifest change may alter.
func edited(t *testing.T, s *ocitest.Store, change func(*v1.Manifest)) string {
	var manifest v1.Manifest
	require.NoError(t, json.Unmarshal(s.Get(s.Build(amd64, nil, content).Digest.String()), &manifest))
	change(&manifest)
	return ocitest.PutJSON(s, types.OCIManifestSchema1, manifest).Digest.String()
}

func TestALayerIsReadHoweverItIsCompressed(t *testing.T) {
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	for _, packed := range [][]byte{content, ocitest.Gzip(content), encoder.EncodeAll(content, nil)} {
		s := &ocitest.Store{}
		data, err := readAll(t, s, edited(t, s, func(m *v1.Manifest) { m.Layers[0] = s.Put(types.DockerLayer, packed) }))
		require.NoError(t, err)
		assert.Equal(t, content, data)
	}
}

func TestWhatIsWrongWithAnImage(t *testing.T) {
	var s *ocitest.Store
	layer := func(data []byte) func(*v1.Manifest) {
		return func(m *v1.Manifest) { s.Set(m.Layers[0].Digest.String(), data) }
	}
	for name, c := range map[string]struct {
		kind   oci.Kind
		change func(*v1.Manifest)
	}{
		"another layer":          {oci.Corrupt, layer(ocitest.Gzip(bytes.ToUpper(content)))},
		"a short layer":          {oci.Corrupt, layer(ocitest.Gzip(content)[:20])},
		"a long layer":           {oci.Corrupt, layer(append(ocitest.Gzip(content), 0))},
		"a false size":           {oci.Corrupt, func(m *v1.Manifest) { m.Layers[0].Size++ }},
		"a false diff id":        {oci.Corrupt, func(m *v1.Manifest) { m.Layers[0] = s.Put(types.OCILayer, []byte("else")) }},
		"broken gzip":            {oci.Corrupt, func(m *v1.Manifest) { m.Layers[0] = s.Put(types.OCILayer, ocitest.Gzip(content)[:20]) }},
		"another config":         {oci.Corrupt, func(m *v1.Manifest) { s.Set(m.Config.Digest.String(), []byte("{}")) }},
		"a lost layer":           {oci.NotFound, func(m *v1.Manifest) { s.Delete(m.Layers[0].Digest.String()) }},
		"a chart":                {oci.NotAnImage, func(m *v1.Manifest) { m.Config.MediaType = "application/vnd.cncf.helm.config.v1+json" }},
		"a signature":            {oci.NotAnImage, func(m *v1.Manifest) { m.Layers[0].MediaType = "application/vnd.dev.cosign.simplesigning.v1+json" }},
		"a layer too many":       {oci.NotAnImage, func(m *v1.Manifest) { m.Layers = append(m.Layers, m.Layers[0]) }},
		"a negative size":        {oci.NotAnImage, func(m *v1.Manifest) { m.Layers[0].Size = -1 }},
		"schema 1":               {oci.NotAnImage, func(m *v1.Manifest) { m.SchemaVersion = 1 }},
		"layers above the bound": {oci.TooLarge, func(m *v1.Manifest) { m.Layers[0].Size = int64(contract.MiB) + 1 }},
		"a huge config":          {oci.TooLarge, func(m *v1.Manifest) { m.Config.Size = int64(contract.GiB) }},
	} {
		s = &ocitest.Store{}
		_, err := readAll(t, s, edited(t, s, c.change))
		assert.True(t, oci.Is(err, c.kind), "%s: %v", name, err)
	}

	digest := s.Build(amd64, nil, content).Digest.String()
	s.Set(digest, append(s.Get(digest), ' '))
	_, err := readAll(t, s, digest)
	assert.True(t, oci.Is(err, oci.Corrupt), err)
}

func TestAnIndexGivesThePlainestBuildForThePlatform(t *testing.T) {
	s := &ocitest.Store{}
	plain, tuned := s.Build(amd64, []string{"A=1", "stray", "=2"}, content), s.Build(amd64, nil, []byte("tuned"))
	tuned.Platform.Variant = "v3"
	unlabelled := s.Build(arm64, nil, content)
	unlabelled.Platform = nil
	index := s.Index(tuned, s.Build("unknown/unknown", nil), unlabelled, plain)

	builds, err := oci.Survey(t.Context(), s, index)
	require.NoError(t, err)
	assert.Equal(t, []string{amd64, arm64}, builds.Platforms())
	image, err := oci.Open(t.Context(), s, index, amd64, contract.MiB)
	require.NoError(t, err)
	assert.Equal(t, plain.Digest.String(), image.Digest)
	assert.Equal(t, []string{"A=1"}, image.Env)

	_, err = oci.Open(t.Context(), s, index, "linux/riscv64", contract.MiB)
	require.EqualError(t, err, "it is built for linux/amd64, linux/arm64, and not for linux/riscv64")
	unlabelled.Platform = plain.Platform
	_, err = oci.Open(t.Context(), s, s.Index(unlabelled), amd64, contract.MiB)
	assert.True(t, oci.Is(err, oci.WrongPlatform), "an index that lies: %v", err)
}

func TestIndexesWithinIndexesAreBounded(t *testing.T) {
	s := &ocitest.Store{}
	entry := s.Build(amd64, nil, content)
	for range 40 {
		entry = ocitest.PutJSON(s, types.OCIImageIndex, v1.IndexManifest{SchemaVersion: 2, Manifests: []v1.Descriptor{entry, entry}})
	}
	_, err := oci.Survey(t.Context(), s, entry.Digest.String())
	assert.True(t, oci.Is(err, oci.TooLarge), err)
}

func TestAnInventoryPassesOverBuildsThatWereNotSaved(t *testing.T) {
	s := &ocitest.Store{}
	absent := s.Build(arm64, nil, []byte("arm"))
	index := s.Index(absent, s.Build(amd64, nil, content, content))
	s.Delete(absent.Digest.String())
	contents, err := oci.Inventory(t.Context(), s, index)
	require.NoError(t, err)
	assert.Equal(t, []string{amd64}, contents.Builds().Platforms())
	require.Len(t, contents.Files, 4, "one layer, the config, the manifest and the index")
	assert.Equal(t, index, contents.Files[3].Digest)
}

func TestAnInventoryTakesNoBuildThatOpenWouldNot(t *testing.T) {
	s := &ocitest.Store{}
	plain, later := s.Build(amd64, nil, []byte("plain")), s.Build(amd64, nil, content)
	later.Platform.Variant = "v3"
	s.Delete(plain.Digest.String())
	_, err := oci.Inventory(t.Context(), s, s.Index(later, plain))
	require.ErrorContains(t, err, "only a later variant for linux/amd64")

	contents, err := oci.Inventory(t.Context(), s, s.Index(later, plain, s.Build(arm64, nil, content)))
	require.NoError(t, err)
	assert.Equal(t, []string{arm64}, contents.Builds().Platforms())
}

// An image that opens has only layers that can be checked, and any other is refused with a lasting reason.
func FuzzManifest(f *testing.F) {
	image := func(s *ocitest.Store) v1.Descriptor { return s.Build(amd64, []string{"A=1"}, content) }
	seeds := &ocitest.Store{}
	f.Add(seeds.Get(image(seeds).Digest.String()))
	f.Add(seeds.Get(seeds.Index(image(seeds))))
	f.Fuzz(func(t *testing.T, manifest []byte) {
		s := &ocitest.Store{}
		image(s)
		opened, err := oci.Open(t.Context(), s, s.Put(types.OCIManifestSchema1, manifest).Digest.String(), amd64, contract.MiB)
		if err != nil {
			require.True(t, oci.Lasting(err), "%v", err)
			return
		}
		require.Equal(t, amd64, opened.Platform)
		for _, layer := range opened.Layers {
			require.True(t, events.ValidDigest(layer.Digest) && events.ValidDigest(layer.DiffID))
			require.True(t, layer.Size >= 0 && layer.Size <= int64(contract.MiB))
		}
	})
}
