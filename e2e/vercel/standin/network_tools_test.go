//go:build linux && tools

package standin_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/vercel/standin"
)

// mirror tells what reached it.
var mirror = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, strings.TrimSpace(r.Host+" "+r.Header.Get("Authorization")))
})

// curl returns the body, "no name" if the lookup fails, or "cut" if the connection does.
func (b box) curl(args string) string {
	b.Helper()
	switch output, exitCode := b.run("curl -sm 60 " + args); exitCode {
	case 0:
		return output
	case 6:
		return "no name"
	case 7, 35, 52, 55, 56:
		return "cut"
	default:
		return fmt.Sprint("curl's exit code ", exitCode)
	}
}

func TestToolThePolicyIsEnforcedWithItsHoles(t *testing.T) {
	c := start(t, standin.Options{})
	cdn := c.AddHost(mirror, "api.example.com", "evil.example.com")
	c.AddHost(mirror, "other.example.org")
	require.Equal(t, "203.0.113.1", cdn.String())
	const (
		api    = "https://api.example.com"
		plain  = "http://api.example.com"
		other  = "https://other.example.org"
		pinned = "--resolve api.example.com:443:203.0.113.1 " + api
		front  = "-H Host:evil.example.com " + api
		inject = `{"match":{"path":{"startsWith":"/v1"},"method":["GET"]},"transform":[{"headers":{"Authorization":"secret"%s}}]}`
	)
	b := c.create("a")
	assert.Equal(t, "api.example.com", b.curl(plain), "the default is open")
	for _, step := range []struct {
		policy string
		want   map[string]string
	}{
		{`{"mode":"deny-all"}`, map[string]string{api: "no name", pinned: "cut"}},
		{`{"subnets":{"deny":["192.0.2.0/24"]}}`, map[string]string{api: "no name", pinned: "cut"}},
		{`{"allow":["api.example.com"]}`, map[string]string{
			api: "api.example.com", plain: "cut", other: "no name", front: "evil.example.com",
			"--resolve evil.example.com:443:203.0.113.1 https://evil.example.com": "cut",
		}},
		{`{"allow":{"api.example.com":[` + fmt.Sprintf(inject, "") + `]}}`, map[string]string{
			"-H Authorization:mine " + api + "/v1": "api.example.com secret", api + "/v2": "api.example.com",
			"-X PUT " + api + "/v1": "api.example.com", front + "/v1": "evil.example.com secret",
		}},
		{`{"allow":{"api.example.com":[` + fmt.Sprintf(inject, `,"Host":"api.example.com"`) +
			`,{"response":{"statusCode":403,"body":"no ","contentType":"text/plain"}}]}}`, map[string]string{
			"--http1.1 " + front + "/v1": "api.example.com secret", "-w %{http_code} " + api + "/v2": "no 403",
		}},
		{`{"subnets":{"allow":["203.0.113.1/32"]}}`, map[string]string{plain: "api.example.com", other: "cut"}},
		{`{"allow":{"api.example.com":[{"response":{"statusCode":403}}]},"subnets":{"allow":["203.0.113.1/32"]}}`,
			map[string]string{api: "api.example.com", other: "no name"}},
		{`{"allow":["*"],"subnets":{"allow":["203.0.113.2/32"],"deny":["203.0.113.2/32"]}}`, map[string]string{plain: "api.example.com", other: "cut"}},
	} {
		assert.NotContains(t, b.ok("POST "+b.path+"/network-policy", step.policy).body, "secret")
		for args, want := range step.want {
			assert.Equal(t, want, b.curl(args), "%s under %s", args, step.policy)
		}
	}
	b.stop()
	assert.Equal(t, "cut", c.resume("a").curl(other), "an update is kept for later boots")
}

func TestToolRangesWithoutDomainsLeakLookups(t *testing.T) {
	c := start(t, standin.Options{})
	c.create("a", `"networkPolicy":{"allow":["example.com"],"subnets":{"allow":["192.0.2.0/24"]}}`).curl("kept.example.org")
	assert.Empty(t, c.Lookups())
	c.create("b", `"networkPolicy":{"subnets":{"allow":["192.0.2.0/24"]}}`).curl("leaked.example.org")
	assert.Contains(t, c.Lookups(), "leaked.example.org")
}

func TestToolAGuestReachesOnlyWhatWasRouted(t *testing.T) {
	c := start(t, standin.Options{})
	host := httptest.NewServer(mirror)
	defer host.Close()
	b := c.create("a")
	assert.Equal(t, "cut", b.curl(host.URL))
	assert.Equal(t, "cut", b.curl("192.0.2.1:8080"))
	c.Route("192.0.2.1:8080", host.Listener.Addr().String())
	assert.Equal(t, "192.0.2.1:8080", b.curl("192.0.2.1:8080"))
}

func TestToolAForwardedRequestNamesItsSandbox(t *testing.T) {
	c := start(t, standin.Options{})
	c.AddHost(mirror, "api.example.com")
	c.AddHost(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, token, _ := strings.Cut(r.Header.Get("vercel-sandbox-oidc-token"), ".")
		token, _, _ = strings.Cut(token, ".")
		claims, _ := base64.RawURLEncoding.DecodeString(token)
		fmt.Fprintln(w, r.URL, r.Header.Get("vercel-forwarded-host"), r.Header.Get("vercel-forwarded-path"), string(claims))
	}), "proxy.example.net")
	b := c.create("a", `"networkPolicy":{"allow":{"api.example.com":[{"forwardURL":"https://proxy.example.net/in"}]}}`)
	assert.Regexp(t, `^/in/x\?y api.example.com /x\?y .*"sandbox_name":"a","aud":"https://proxy.example.net/in"`, b.curl("https://api.example.com/x?y"))
}

func TestToolASourceIsFetchedWhateverThePolicy(t *testing.T) {
	c := start(t, standin.Options{})
	dir := t.TempDir()
	out, err := exec.Command("sh", "-ec", `cd "$0"; git init -q repo; cd repo; echo cloned >file; git add file
		git -c user.name=test -c user.email=test@example.com commit -qm first`, dir).CombinedOutput()
	require.NoError(t, err, "%s", out)
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	packed := tarball(t, "file", 0o644, "unpacked\n")
	site := http.NewServeMux()
	site.Handle("/repo/", &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}})
	site.HandleFunc("/a.tgz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, packed) })
	c.AddHost(site, "code.example.com")

	const closed = `"networkPolicy":{"mode":"deny-all"}`
	assert.Equal(t, "400 bad_request", c.try(create, creation("a", `"source":{"type":"git","url":"https://code.example.com/none"}`)).failure())
	assert.Empty(t, c.Remains())
	assert.Equal(t, "cloned\n", c.create("a", closed, `"source":{"type":"git","url":"https://code.example.com/repo","depth":1}`).sh("cat file"))
	b := c.create("b", closed, `"source":{"type":"tarball","url":"https://code.example.com/a.tgz"}`)
	assert.Equal(t, "unpacked\n", b.sh("cat file"))
	assert.Equal(t, "no name", b.curl("https://code.example.com/a.tgz"))
}
