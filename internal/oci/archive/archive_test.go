package archive

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/oci"
	"github.com/triplane-run/triplane/internal/oci/ocitest"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const link = "-> "

func tarOf(t testing.TB, files map[string]string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if target, ok := strings.CutPrefix(files[name], link); ok {
			require.NoError(t, w.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}))
			continue
		}
		require.NoError(t, w.WriteHeader(&tar.Header{Name: "./" + name, Size: int64(len(files[name]))}))
		_, err := io.WriteString(w, files[name])
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return out.Bytes()
}

func fileOf(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "image")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func folderOf(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		if target, ok := strings.CutPrefix(content, link); ok {
			require.NoError(t, os.Symlink(target, path))
		} else {
			require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		}
	}
	return dir
}

func layout(t *testing.T, s *ocitest.Store, entries ...v1.Descriptor) map[string]string {
	index, err := json.Marshal(v1.IndexManifest{SchemaVersion: 2, Manifests: entries})
	require.NoError(t, err)
	files := map[string]string{"index.json": string(index)}
	for _, entry := range entries {
		contents, err := oci.Inventory(t.Context(), s, entry.Digest.String())
		require.NoError(t, err)
		for _, file := range contents.Files {
			files["blobs/"+strings.Replace(file.Digest, ":", "/", 1)] = string(s.Get(file.Digest))
		}
	}
	return files
}

func named(entry v1.Descriptor, name string) v1.Descriptor {
	entry.Annotations = map[string]string{"org.opencontainers.image.ref.name": name}
	return entry
}

// read returns the layers of each image that a name chooses, by the name that it gets.
func read(t *testing.T, path, name string) (map[string]string, error) {
	a, err := Open(t.Context(), path)
	if err != nil {
		return nil, err
	}
	defer a.Close()
	entries, err := a.Choose(name)
	layers := map[string]string{}
	for _, entry := range entries {
		image, err := oci.Open(t.Context(), a, entry.Digest, "linux/amd64", contract.MiB)
		require.NoError(t, err)
		for _, layer := range image.Layers {
			r, err := image.Read(t.Context(), layer, nil)
			require.NoError(t, err)
			data, err := io.ReadAll(r)
			require.NoError(t, err)
			require.NoError(t, r.Close())
			layers[entry.Name] += string(data)
		}
	}
	return layers, err
}

func TestEveryFormOfEveryKind(t *testing.T) {
	s := &ocitest.Store{}
	entry := s.Build("linux/amd64", nil, []byte("a"), []byte("a"))
	entry.Annotations = map[string]string{"io.containerd.image.name": "tools:1", "org.opencontainers.image.ref.name": "1"}
	saved := map[string]string{
		"manifest.json": `[{"Config": "c.json", "RepoTags": ["tools:1"], "Layers": ["1/layer.tar", "2/layer.tar"]}]`,
		"c.json":        fmt.Sprintf(`{"os": "linux", "architecture": "amd64", "rootfs": {"diff_ids": [%q, %[1]q]}}`, events.BlobOf([]byte("a")).Digest),
		"1/layer.tar":   "a", "2/layer.tar": link + "../1/layer.tar",
	}
	withEmptyIndex := maps.Clone(saved)
	withEmptyIndex["index.json"] = `{"schemaVersion": 2, "manifests": null}`
	for _, files := range []map[string]string{layout(t, s, entry), saved, withEmptyIndex} {
		for _, path := range []string{folderOf(t, files), fileOf(t, tarOf(t, files)), fileOf(t, ocitest.Gzip(tarOf(t, files)))} {
			layers, err := read(t, path, "")
			require.NoError(t, err)
			assert.Equal(t, map[string]string{"tools:1": "aa"}, layers)
		}
	}
}

func TestChoosing(t *testing.T) {
	s := &ocitest.Store{}
	a, b, arm := s.Build("linux/amd64", nil, []byte("a")), s.Build("linux/amd64", nil, []byte("b")), s.Build("linux/arm64", nil, []byte("c"))
	for _, c := range []struct {
		entries       []v1.Descriptor
		name, problem string
		want          map[string]string
	}{
		{entries: []v1.Descriptor{a}, problem: "give a name"},
		{entries: []v1.Descriptor{named(a, "latest")}, problem: "give a name"},
		{entries: []v1.Descriptor{named(a, "a:1")}, name: "mine", want: map[string]string{"mine": "a"}},
		{entries: []v1.Descriptor{arm, a}, name: "both", want: map[string]string{"both": "a"}},
		{entries: []v1.Descriptor{named(a, "a:1"), named(b, "b:1")}, want: map[string]string{"a:1": "a", "b:1": "b"}},
		{entries: []v1.Descriptor{named(a, "a:1"), named(b, "docker.io/library/b:1")}, name: "b:1", want: map[string]string{"b:1": "b"}},
		{entries: []v1.Descriptor{named(a, "1"), named(b, "2")}, name: "tools:2", want: map[string]string{"tools:2": "b"}},
		{entries: []v1.Descriptor{named(a, "1"), named(b, "2")}, name: "tools:3", problem: "none has that name or tag: 1, 2"},
	} {
		layers, err := read(t, folderOf(t, layout(t, s, c.entries...)), c.name)
		if c.problem != "" {
			assert.ErrorContains(t, err, c.problem)
		} else if assert.NoError(t, err) {
			assert.Equal(t, c.want, layers)
		}
	}
}

func TestWhatIsNoArchive(t *testing.T) {
	outside := fileOf(t, []byte("{}"))
	naming := func(config string) string { return fmt.Sprintf(`[{"Config": %q, "RepoTags": ["a:1"]}]`, config) }
	whole := tarOf(t, map[string]string{"manifest.json": naming("c"), "c": strings.Repeat("a", 2000)})
	for path, problem := range map[string]string{
		fileOf(t, []byte("words")):                                                              "no tar file",
		fileOf(t, whole[:1000]):                                                                 "cut short",
		fileOf(t, tarOf(t, map[string]string{"bin/sh": ""})):                                    "not `docker export`",
		folderOf(t, map[string]string{"index.json": "["}):                                       "index.json cannot be read",
		folderOf(t, map[string]string{"manifest.json": naming(outside)}):                        "escapes",
		folderOf(t, map[string]string{"manifest.json": naming("c"), "c": link + outside}):       "escapes",
		fileOf(t, tarOf(t, map[string]string{"manifest.json": naming("c"), "c": link + "./c"})): "does not exist",
	} {
		_, err := read(t, path, "")
		assert.ErrorContains(t, err, problem)
	}
}

func TestAnArchiveIsBounded(t *testing.T) {
	headers := func(count int, h tar.Header) string {
		var one bytes.Buffer
		require.NoError(t, tar.NewWriter(&one).WriteHeader(&h))
		return fileOf(t, ocitest.Gzip(bytes.Repeat(one.Bytes(), count)))
	}
	listing := func(name, form, item string, count int) string {
		return folderOf(t, map[string]string{"c": "{}", name: fmt.Sprintf(form, strings.Repeat(item+",", count-1)+item)})
	}
	for path, problem := range map[string]string{
		headers(mostMembers+1, tar.Header{Name: "a"}):                                  "more than 100000 entries",
		headers(1, tar.Header{Name: strings.Repeat("a", longestName+1)}):               "a name of more than 1024 bytes",
		headers(1, tar.Header{Name: "a", Size: int64(largestSpool)}):                   "unpacks to more than 256GiB",
		listing("index.json", `{"manifests": [%s]}`, "{}", mostImages+1):               "more than 1000 images",
		listing("index.json", `{"manifests": [%s]}`, "{}", 1_000_000):                  "more than 100000 values",
		listing("manifest.json", `[{"Config": "c", "RepoTags": [%s]}]`, `"a:1"`, 1001): "more than 1000 images",
		listing("manifest.json", `[{"Config": "c", "Layers": [%s]}]`, `"c"`, 257):      "257 layers",
	} {
		_, err := read(t, path, "")
		assert.ErrorContains(t, err, problem)
	}
}

// Whether it is spooled or read in place, a file holds the same images, and each has the manifest that it names.
func FuzzOpen(f *testing.F) {
	f.Add(tarOf(f, map[string]string{"manifest.json": `[{"Config": "c", "RepoTags": ["a:1"], "Layers": ["l"]}]`, "c": "{}", "l": link + "c"}))
	f.Add(tarOf(f, map[string]string{"index.json": `{"manifests": [{"platform": {"os": "a"}}, {"platform": {"os": "b"}, "size": 1}]}`}))
	f.Fuzz(func(t *testing.T, data []byte) {
		plain, err := Open(t.Context(), fileOf(t, data))
		if err != nil {
			return
		}
		defer plain.Close()
		for digest := range plain.documents {
			manifest, err := plain.Manifest(t.Context(), digest)
			require.True(t, oci.Is(err, oci.TooLarge) || events.BlobOf(manifest).Digest == digest, "%v", err)
		}
		if _, err := tar.NewReader(bytes.NewReader(data)).Next(); err != nil {
			return // it is compressed already
		}
		spooled, err := Open(t.Context(), fileOf(t, ocitest.Gzip(data)))
		require.NoError(t, err)
		defer spooled.Close()
		require.Equal(t, plain.entries, spooled.entries)
	})
}
