package upstream

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// NPM is a registry that offers the packages in the given tarballs, and no others.
func NPM(t testing.TB, tarballs ...string) http.Handler {
	t.Helper()
	var releases []release
	for _, tarball := range tarballs {
		releases = append(releases, readRelease(t, tarball))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, versions := strings.TrimPrefix(r.URL.Path, "/"), map[string]manifest{}
		for _, release := range releases {
			file := "/" + release.Name + "/-/" + filepath.Base(release.file)
			if r.URL.Path == file {
				http.ServeFile(w, r, release.file)
				return
			}
			if release.Name == name {
				release.Dist.Tarball = "https://" + r.Host + file
				versions[release.Version] = release.manifest
			}
		}
		if len(versions) == 0 {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(struct { // the client reports a broken answer
			Name     string              `json:"name"`
			Versions map[string]manifest `json:"versions"`
		}{name, versions})
	})
}

type release struct {
	manifest
	file string
}

// manifest is what npm needs to know of a version before it has the tarball.
type manifest struct {
	Name                 string            `json:"name"`
	Version              string            `json:"version"`
	Bin                  json.RawMessage   `json:"bin,omitempty"`
	OS                   []string          `json:"os,omitempty"`
	CPU                  []string          `json:"cpu,omitempty"`
	Dependencies         map[string]string `json:"dependencies,omitempty"`
	OptionalDependencies map[string]string `json:"optionalDependencies,omitempty"`
	Dist                 struct {
		Tarball   string `json:"tarball"`
		Integrity string `json:"integrity"`
	} `json:"dist"`
}

func readRelease(t testing.TB, tarball string) release {
	t.Helper()
	file, err := os.Open(tarball)
	require.NoError(t, err)
	defer file.Close()
	sum := sha512.New()
	summed := io.TeeReader(file, sum)
	unpacked, err := gzip.NewReader(summed)
	require.NoError(t, err)
	r, archive := release{file: tarball}, tar.NewReader(unpacked)
	for r.Name == "" {
		header, err := archive.Next()
		require.NoError(t, err, "look for package.json in %s", tarball)
		if header.Name == "package/package.json" {
			require.NoError(t, json.NewDecoder(archive).Decode(&r.manifest))
		}
	}
	_, err = io.Copy(io.Discard, summed)
	require.NoError(t, err)
	r.Dist.Integrity = "sha512-" + base64.StdEncoding.EncodeToString(sum.Sum(nil))
	return r
}
