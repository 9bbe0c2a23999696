package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
)

// loadStores reads a stores section, in which S3 stands for an endpoint and a credential.
func loadStores(t *testing.T, section string) (*Config, error) {
	path := filepath.Join(t.TempDir(), "triplane.yaml")
	text := "credentials: {s3: {from_env: S}, granted: {from_env: G, host: s3.test, authority: {data: read}}}\nstores: " +
		strings.ReplaceAll(section, "S3", "endpoint: 'https://s3.test', credential: s3")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return Load(path)
}

func TestFaultsInStores(t *testing.T) {
	for section, want := range map[string]string{
		"{blobs: {a: {}}}":            "must say where the files lie",
		"{blobs: {'a b': {dir: a}}}":  "cannot be the name",
		"{blobs: {a: {s3: {S3}}}}":    "not the name of a bucket",
		"{evidence: {a: {lock: on}}}": "not a mode",
		"{evidence: {a: {}}}":         "copies: is missing",

		"{blobs: {a: {s3: {S3, bucket: abc, prefix: a/../b}}}}":                               "not a plain path",
		"{blobs: {a: {s3: {endpoint: s3.test, bucket: abc}}}}":                                "must be a URL",
		"{blobs: {a: {s3: {endpoint: 'https://u:p@s3.test', bucket: abc}}}}":                  "must be a URL",
		"{blobs: {a: {s3: {endpoint: 'https://s3.test', bucket: abc}}}}":                      "credential: is missing",
		"{blobs: {a: {s3: {endpoint: 'https://s3.test', bucket: abc, credential: granted}}}}": "has authority",
		"{evidence: {a: {copies: [{dir: a, region: eu}, {dir: b}]}}}":                         "copies[1].region",
		"{evidence: {a: {copies: [{dir: a, region: eu}, {dir: b, region: eu}]}}}":             "all lie in one region",
		"{evidence: {a: {lock: compliance, copies: [{dir: a}]}}}":                             "a folder has no object lock",
		"{evidence: {a: {copies: [{dir: a, region: eu}, {dir: ./a/, region: us}]}}}":          "overlaps",
		"{blobs: {a: {s3: {S3, bucket: abc, prefix: own}}}, inputs: {a: {S3, bucket: abc}}}":  "overlaps stores.blobs.a",
	} {
		_, err := loadStores(t, section)
		assert.ErrorContains(t, err, want, section)
	}
}

func TestWhatAJobRecordsOfItsStores(t *testing.T) {
	c, err := loadStores(t, `
  blobs: {default: {region: eu, s3: {S3, bucket: abc, prefix: a}}, us: {s3: {S3, bucket: abc, prefix: ab/}}}
  evidence:
    immutable_job_artifacts: {expire: true}
    vault: {copies: [{dir: us, region: us}, {dir: eu, region: eu}, {dir: eu2, region: eu}]}`)
	require.NoError(t, err)
	assert.Contains(t, c.Stores.Paths(), filepath.Join(filepath.Dir(c.Path), "eu2"))
	assert.Equal(t, events.Stores{Blobs: "default", BlobsRegion: "eu"}, c.Stores.Record("", ""))
	assert.Equal(t, events.Stores{Blobs: "us", Evidence: "vault", EvidenceRegions: []string{"eu", "us"}}, c.Stores.Record("us", "vault"))
	assert.Zero(t, Stores{}.Record(DefaultStore, "immutable_job_artifacts"))
}
