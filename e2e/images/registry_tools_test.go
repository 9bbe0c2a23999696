//go:build tools

package images

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/fixture"
	"github.com/triplane-run/triplane/internal/oci/ocitest"
)

const user, password = "ci", "the-registry-s-password"

// built has every image of these tests, so that Debian is compressed once.
var (
	built       = &ocitest.Store{}
	debianOnce  sync.Once
	debianImage string
)

// debian returns the digest of Debian with a second layer, which adds a tool that is only on the image's own PATH.
func debian(t *testing.T) string {
	debianOnce.Do(func() {
		root, err := os.ReadFile(fixture.DebianRoot(t))
		require.NoError(t, err)
		tool := tarOf(t, map[string]string{"opt/tools/bin/greet": "#!/bin/sh\necho $GREETING, $WHOM", "etc/.wh.issue": ""})
		debianImage = built.Image([]string{"PATH=/opt/tools/bin:/usr/bin", "GREETING=hello", "WHOM=image"}, root, tool)
	})
	require.NotEmpty(t, debianImage)
	return debianImage
}

// shellless returns the digest of an image that holds one static program, /bin/cat, and a file /version.
func shellless(t *testing.T, version string) string {
	program, err := exec.LookPath("busybox")
	require.NoError(t, err)
	content, err := os.ReadFile(program)
	require.NoError(t, err)
	return built.Image(nil, tarOf(t, map[string]string{"bin/cat": string(content), "version": version}))
}

// registry is Debian's docker-registry on loopback, with TLS and a login.
type registry struct {
	*harness.Process
	w      *harness.World
	host   string
	client *http.Client
}

// startRegistry logs the world in to it, as `docker login` does.
func startRegistry(t *testing.T, w *harness.World) *registry {
	lender := httptest.NewTLSServer(nil) // of a certificate for loopback
	t.Cleanup(lender.Close)
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	require.NoError(t, err)
	w.Write("registry/key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	w.Write("registry/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
	w.Write("registry/htpasswd", user+":"+string(hash)+"\n")
	settings := w.Write("registry/config.yml", `
version: 0.1
storage: {filesystem: {rootdirectory: registry/data}}
auth: {htpasswd: {realm: test, path: registry/htpasswd}}
http: {addr: "127.0.0.1:0", secret: test, tls: {certificate: registry/ca.pem, key: registry/key.pem}}
`)
	r := &registry{Process: w.Launch(w.Program(fixture.Registry(t), "serve", settings)), w: w, client: lender.Client()}
	t.Cleanup(r.Kill)
	r.Await(", tls")
	r.host = regexp.MustCompile(`listening on ([0-9.:]+)`).FindStringSubmatch(r.Stderr())[1]
	r.login(w.Home+"/.docker", password)
	return r
}

func (r *registry) login(dir, secret string) {
	r.w.Write(dir+"/config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, r.host, base64.StdEncoding.EncodeToString([]byte(user+":"+secret))))
}

// settings go under images in the operator's config.
func (r *registry) settings() string {
	return fmt.Sprintf("registries: {%q: {ca_file: %q}}", r.host, r.w.Path("registry/ca.pem"))
}

func (r *registry) send(t *testing.T, method, url, mediaType string, body []byte) (location string) {
	request, err := http.NewRequestWithContext(t.Context(), method, url, bytes.NewReader(body))
	require.NoError(t, err)
	request.SetBasicAuth(user, password)
	request.Header.Set("Content-Type", mediaType)
	response, err := r.client.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Less(t, response.StatusCode, http.StatusMultipleChoices, "%s %s", method, url)
	return response.Header.Get("Location")
}

// push takes a name such as tools:1, and returns it in full.
func (r *registry) push(t *testing.T, name, digest string) string {
	const octets = "application/octet-stream"
	path, tag, _ := strings.Cut(name, ":")
	repository := "https://" + r.host + "/v2/" + path
	for _, file := range filesOf(t, built, digest) {
		if file.Digest != digest {
			upload := r.send(t, http.MethodPost, repository+"/blobs/uploads/", octets, nil)
			r.send(t, http.MethodPut, upload+"&digest="+file.Digest, octets, built.Get(file.Digest))
		}
	}
	r.send(t, http.MethodPut, repository+"/manifests/"+tag, mediaTypeOf(t, built.Get(digest)), built.Get(digest))
	return r.host + "/" + name
}

// stored is where the registry keeps a file.
func (r *registry) stored(digest string) string {
	hex := strings.TrimPrefix(digest, "sha256:")
	return "registry/data/docker/registry/v2/blobs/sha256/" + hex[:2] + "/" + hex + "/data"
}

// assertDownloads counts those of a file in the registry's access log, which has each only after its last byte.
func (r *registry) assertDownloads(t *testing.T, want int, digest string) {
	t.Helper()
	download := regexp.MustCompile(`"GET /v2/\S+/blobs/` + digest + ` HTTP/\S+ 200`)
	logged := func() int { return len(download.FindAllString(r.Stdout(), -1)) }
	r.w.Eventually("the registry has logged the downloads", func() bool { return logged() >= want })
	assert.Equal(t, want, logged())
}
