//go:build tools

package limits

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/oci/ocitest"
	"github.com/triplane-run/triplane/pkg/events"
)

// claim is the start of a tar file whose one entry has a size, and none of its content.
func claim(t *testing.T, name string, size int64) []byte {
	var out bytes.Buffer
	require.NoError(t, tar.NewWriter(&out).WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644}))
	return out.Bytes()
}

func emptyFiles(t *testing.T, count int) (archive []byte) {
	for i := range count {
		archive = append(archive, claim(t, strconv.Itoa(i), 0)...)
	}
	return archive
}

// bomb is gzip that unpacks to start, and then to a piece so many times. Members of gzip may follow each other.
func bomb(start, piece []byte, times int) []byte {
	return append(ocitest.Gzip(start), bytes.Repeat(ocitest.Gzip(piece), times)...)
}

// zeros is a bomb of start and a gibibyte.
func zeros(start []byte) []byte { return bomb(start, make([]byte, 1<<20), 1<<10) }

func TestToolAHostileSourceFailsItsJob(t *testing.T) {
	c := newCapped(t)
	c.up()
	for _, source := range []struct {
		archive []byte
		reason  events.Reason
		message string
	}{
		{claim(t, "a", huge), "source_too_large", "limit of 1MiB"},
		{emptyFiles(t, 5000), "source_too_large", "limit of 1MiB"},
		{zeros(claim(t, "a", 1<<30)), "source_unsupported", "not a plain tar file"},
		{claim(t, strings.Repeat("a/", 400_000)+"a", 0), "source_unsupported", "git would refuse"},
	} {
		stored, err := c.Client().Upload(t.Context(), bytes.NewReader(source.archive))
		require.NoError(t, err)
		c.fails(step("true", "resources: {disk: 1MiB}")+"source: {archive: '"+stored.Digest+"'}", source.reason, source.message)
	}
}

// saved writes an image as `docker save` does, and returns its folder. No layer here gets as far as its checksum.
func (c capped) saved(layer []byte) string {
	c.Write("image/layer", string(layer))
	c.Write("image/config", fmt.Sprintf(`{"os": "linux", "architecture": %q, "rootfs": {"diff_ids": [%q]}}`, runtime.GOARCH, events.BlobOf(nil).Digest))
	return filepath.Dir(c.Write("image/manifest.json", `[{"Config": "config", "RepoTags": ["hostile:1"], "Layers": ["layer"]}]`))
}

func TestToolAHostileImageIsRefused(t *testing.T) {
	c := newCapped(t)
	c.Configure("images: {cache_size: 2MiB, max_size: 2MiB}")
	c.up()
	for refusal, archive := range map[string][]byte{
		"unpacks to more than 256GiB": zeros(claim(t, "a", huge)),
		"holds no image":              zeros(nil),
		"more than 100000 entries":    bomb(nil, bytes.Repeat(claim(t, "a", 0), 1000), 10_000),
		"cut short":                   claim(t, "a", huge),
	} {
		assert.Contains(t, c.refuses(2, "image", "import", c.Write("image.tar", string(archive))), refusal)
	}
	assert.Contains(t, c.refuses(2, "image", "import", c.saved(make([]byte, 3<<20))), "images.max_size")
	c.enlarge("image/manifest.json")
	assert.Contains(t, c.refuses(2, "image", "import", "image"), "larger than 4MiB")

	for _, layer := range [][]byte{zeros(claim(t, "a", huge)), zeros(nil), emptyFiles(t, 1000)} {
		c.Run("image", "import", c.saved(layer)).OK()
		c.fails("image: hostile:1\n"+step("true"), events.ReasonImageTooLarge, "unpacks to more than 2MiB")
	}
}

func TestToolAHostileBundleDoesNotVerify(t *testing.T) {
	c := newCapped(t)
	c.up()
	bundle := c.Evidence(c.RunJob(step("true")).ID)
	refusal := func() string { return c.refuses(1, "verify", bundle.Dir, "--key", bundle.Key) }
	c.enlarge(c.Write(filepath.Join(bundle.Dir, "extra"), ""))
	assert.Contains(t, refusal(), `"extra" was added`)
	c.enlarge(filepath.Join(bundle.Dir, "receipt.dsse.json"))
	assert.Contains(t, refusal(), "larger than")
	require.NoError(t, os.Remove(filepath.Join(bundle.Dir, "run.dsse.json")))
	c.Write(filepath.Join(bundle.Dir, "run.dsse.json"), nested("[", "]", 4<<20))
	assert.Contains(t, refusal(), "not a DSSE envelope")
}

func TestToolAHostileBackupIsNotRestored(t *testing.T) {
	c := newCapped(t)
	c.up()
	c.Run("backup", "saved").OK()
	refusal := func(code int) string { return c.refuses(code, "restore", "saved", "--data-dir", c.Path("restored")) }
	sums := c.Read("saved/SHA256SUMS")
	replace := func(name, content string) {
		require.NoError(t, os.Remove(c.Path(name)))
		c.Write(name, content)
	}

	t.Log("a stream whose first block claims 4 GiB, with a checksum that holds")
	const stream, block = "saved/streams/TRIPLANE_LOG.s2", "\xff\x06\x00\x00S2sTwO" + "\x00\x09\x00\x00" + "\x00\x00\x00\x00" + "\xff\xff\xff\xff\x0f"
	sum := func(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }
	replace("saved/SHA256SUMS", strings.Replace(sums, sum(c.Read(stream))+"  streams/TRIPLANE_LOG", sum(block)+"  streams/TRIPLANE_LOG", 1))
	replace(stream, block)
	assert.Contains(t, refusal(1), "TRIPLANE_LOG")

	require.NoError(t, syscall.Mkfifo(c.Path("saved/pipe"), 0o600))
	replace("saved/SHA256SUMS", sum("")+"  pipe\n")
	assert.Contains(t, refusal(2), "damaged")
	replace("saved/SHA256SUMS", strings.Repeat(sum(block)+"  streams/TRIPLANE_LOG.s2\n", 100_000))
	assert.Contains(t, refusal(2), "damaged")
	replace("saved/SHA256SUMS", "")
	c.enlarge("saved/SHA256SUMS")
	assert.Contains(t, refusal(2), "damaged")
}
