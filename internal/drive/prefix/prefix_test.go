package prefix

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/layer"
)

var unfitNames = []string{
	"../up", "a/../../up", "./a", "/a", "a//b", "..", `a\..\b`, "nul\x00", "line\n", "\xff", "\uffff",
	strings.Repeat("x", 256), strings.Repeat("x/", 511) + "x",
}

func TestKeysThatCannotBePathsAreLeftOut(t *testing.T) {
	listed := []minio.ObjectInfo{{Key: "p/"}, {Key: "other/a", Size: 1}, {Key: "p/empty/"}, {Key: "p/full/", Size: 1}}
	for _, name := range append([]string{"both", "both.txt", "both/inner", "..a", "é %2e%2e?#"}, unfitNames...) {
		listed = append(listed, minio.ObjectInfo{Key: "p/" + name, Size: 1})
	}
	objects, skipped := plan("p/", listed)
	kinds := map[string]layer.Kind{}
	for _, o := range objects {
		kinds[o.Path] = o.Kind
	}
	assert.Equal(t, map[string]layer.Kind{
		"/empty": layer.Dir, "/both.txt": layer.File, "/both/inner": layer.File, "/..a": layer.File, "/é %2e%2e?#": layer.File,
	}, kinds)
	assert.Equal(t, len(unfitNames)+2, skipped.Count)
	assert.Len(t, skipped.First, 10)
	assert.NotContains(t, strings.Join(skipped.First, ""), "\n", "names are quoted")
}

// The prefix has no client, so any request would panic.
func TestOneUnfitNameKeepsAllOfS3AsItIs(t *testing.T) {
	p := &Prefix{bucket: "b", prefix: "p/"}
	for _, name := range unfitNames {
		written := []layer.Entry{{Path: "/fine", Kind: layer.File}, {Path: "/" + name, Kind: layer.File}}
		_, err := p.Write(t.Context(), nil, written, []layer.Entry{{Path: "/old", Kind: layer.File}})
		assert.ErrorIs(t, err, ErrLasting, "%q", name)
	}
}

func TestAURLStaysInItsPlace(t *testing.T) {
	place := config.S3{Endpoint: "http://127.0.0.1", Bucket: "b", Prefix: "shop"}
	for _, url := range []string{"s3://b/shop", "s3://b/shop/", "s3://b/shop/x"} {
		p, err := Open(&config.Config{}, place, url)
		require.NoError(t, err, url)
		assert.True(t, strings.HasSuffix(p.prefix, "/"), url)
	}
	for _, url := range []string{"s3://b", "s3://b/", "s3://b//", "s3://b/shopping", "s3://b/shop/../lab", "s3://b/shop//", "s3://c/shop", "b/shop", "s3:///shop"} {
		_, err := Open(&config.Config{}, place, url)
		assert.ErrorIs(t, err, ErrLasting, url)
	}
}

// FuzzKeys wants every object that is taken to stay under its prefix, as a clean path that lies in no file.
func FuzzKeys(f *testing.F) {
	f.Add("s3://b/p", "both,both/inner,empty/,../up,a//b")
	f.Add("s3://b/", strings.Join(unfitNames[:11], ","))
	f.Fuzz(func(t *testing.T, url, names string) {
		bucket, prefix, err := Parse(url)
		if err != nil {
			return
		}
		require.Equal(t, strings.TrimSuffix(url, "/")+"/", "s3://"+bucket+"/"+prefix)
		var listed []minio.ObjectInfo
		for name := range strings.SplitSeq(names, ",") {
			listed = append(listed, minio.ObjectInfo{Key: prefix + name})
		}
		objects, _ := plan(prefix, listed)
		for _, o := range objects {
			require.True(t, fs.ValidPath(prefix+o.name()) && o.name() != ".", o.Path)
			for _, other := range objects {
				require.False(t, other.Kind == layer.File && strings.HasPrefix(o.Path, other.Path+"/"), o.Path)
			}
		}
	})
}
