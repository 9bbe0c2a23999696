package registry

import (
	"bytes"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/oci"
	"github.com/triplane-run/triplane/internal/oci/ocitest"
	"github.com/triplane-run/triplane/internal/porttest"
)

const password = "the-password"

// setUp keeps the machine's own logins out of a test, and returns a store with the tag 1.
func setUp(t *testing.T) (s *ocitest.Store, digest string) {
	home := t.TempDir()
	for _, name := range []string{"HOME", "DOCKER_CONFIG", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "REGISTRY_AUTH_FILE"} {
		t.Setenv(name, home)
	}
	s = &ocitest.Store{}
	digest = s.Image(nil, []byte("a layer"))
	s.Tag("1", digest)
	return s, digest
}

func write(t *testing.T, name, content string) string {
	path := filepath.Join(os.Getenv("HOME"), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o700))
	return path
}

func open(t *testing.T, c *config.Config, server string) *Repository {
	r, err := Open(c, server+"/acme/tools")
	require.NoError(t, err)
	return r
}

func resolve(t *testing.T, c *config.Config, server string) (string, error) {
	return open(t, c, server).Resolve(t.Context(), "1")
}

func fails(t *testing.T, kind oci.Kind, text string) func(string, error) {
	return func(_ string, err error) {
		t.Helper()
		require.ErrorContains(t, err, text)
		assert.True(t, oci.Is(err, kind), err)
		assert.NotContains(t, err.Error(), password)
	}
}

func gives(t *testing.T, want string) func(string, error) {
	return func(got string, err error) {
		t.Helper()
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

// withTokens puts a registry behind a token server, which repeats a wrong password as a careless one might.
func withTokens(next http.Handler, realm func(*http.Request) string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, given, _ := r.BasicAuth(); {
		case r.URL.Path == "/token" && given == password && r.FormValue("scope") == "repository:acme/tools:pull":
			fmt.Fprint(w, `{"token": "let-in"}`)
		case r.URL.Path == "/token":
			http.Error(w, "not "+given, http.StatusUnauthorized)
		case r.Header.Get("Authorization") == "Bearer let-in":
			next.ServeHTTP(w, r)
		default:
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token",service="test"`, realm(r)))
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
}

func TestLogins(t *testing.T) {
	s, digest := setUp(t)
	server, c := ocitest.Serve(t, withTokens(s, func(r *http.Request) string { return r.Host })), &config.Config{}
	login := func(secret string) {
		write(t, "config.json", fmt.Sprintf(`{"auths": {%q: {"username": "ci", "password": %q}}}`, server, secret))
	}
	fails(t, oci.Denied, "docker login "+server)(resolve(t, c, server))
	login(password + "-of-old")
	fails(t, oci.Denied, "refuses the server's login")(resolve(t, c, server))
	login(password)
	gives(t, digest)(resolve(t, c, server))

	write(t, "config.json", fmt.Sprintf(`{"credHelpers": {%q: "test"}}`, server))
	t.Setenv("PATH", os.Getenv("HOME"))
	write(t, "docker-credential-test", "#!/bin/sh\necho "+password+"; exit 1")
	fails(t, oci.Denied, "cannot be read")(resolve(t, c, server))
	write(t, "docker-credential-test", `#!/bin/sh`+"\n"+`echo '{"Username": "ci", "Secret": "`+password+`"}'`)
	gives(t, digest)(resolve(t, c, server))

	login("wrong")
	c.Credentials = map[string]config.Credential{"pull": {FromFile: write(t, "secret", password), BasicUser: "ci"}}
	c.Images.Registries = map[string]config.Registry{server: {Credential: "pull"}}
	gives(t, digest)(resolve(t, c, server))
}

func TestAnswers(t *testing.T) {
	s, digest := setUp(t)
	var status atomic.Int32
	c, server := &config.Config{}, ocitest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodHead:
			w.WriteHeader(http.StatusMethodNotAllowed)
		case status.Load() != 0 && r.URL.Path != "/v2/":
			http.Error(w, password, int(status.Load()))
		default:
			s.ServeHTTP(w, r)
		}
	}))
	gives(t, digest)(resolve(t, c, server))
	for code, kind := range map[int]oci.Kind{429: oci.Unreachable, 503: oci.Unreachable, 400: oci.Denied} {
		status.Store(int32(code))
		fails(t, kind, strconv.Itoa(code))(resolve(t, c, server))
	}
	status.Store(0)
	s.Set("1", make([]byte, 5<<20))
	fails(t, oci.TooLarge, "manifest is larger")(resolve(t, c, server))
	s.Delete("1")
	fails(t, oci.NotFound, "has no image acme/tools:1")(resolve(t, c, server))

	fails(t, oci.Unreachable, "connection refused")(resolve(t, c, porttest.Reserve(t).String()))
}

func TestAPrivateAuthority(t *testing.T) {
	s, digest := setUp(t)
	secured := httptest.NewUnstartedServer(s)
	secured.Config.ErrorLog = log.New(io.Discard, "", 0)
	secured.StartTLS()
	defer secured.Close()
	server, c := secured.Listener.Addr().String(), &config.Config{}
	fails(t, oci.Forbidden, "ca_file")(resolve(t, c, server))
	ca := write(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secured.Certificate().Raw})))
	c.Images.Registries = map[string]config.Registry{server: {CAFile: ca}}
	gives(t, digest)(resolve(t, c, server))
	gives(t, digest)(resolve(t, &config.Config{Gateway: config.Gateway{ExtraCAFile: ca}}, server))
}

func TestASettingThatCannotBeReadIsNamed(t *testing.T) {
	s, _ := setUp(t)
	server, absent := ocitest.Serve(t, s), filepath.Join(t.TempDir(), password)
	for says, entry := range map[string]config.Registry{"ca_file": {CAFile: absent}, "credential pull": {Credential: "pull"}} {
		fails(t, oci.Unreachable, says)(resolve(t, &config.Config{
			Images:      config.Images{Registries: map[string]config.Registry{server: entry}},
			Credentials: map[string]config.Credential{"pull": {FromFile: absent}},
		}, server))
	}
}

func TestATokenServerAtAPrivateAddressNeedsAName(t *testing.T) {
	s, digest := setUp(t)
	tokens := ocitest.Serve(t, withTokens(nil, nil))
	ask := func(realm string) (string, error) {
		server := ocitest.Serve(t, withTokens(s, func(*http.Request) string { return realm }))
		write(t, "config.json", fmt.Sprintf(`{"auths": {%q: {"username": "ci", "password": %q}}}`, server, password))
		return resolve(t, &config.Config{Gateway: config.Gateway{PrivateHosts: []string{realm}}}, server)
	}
	fails(t, oci.Forbidden, "needs a host name")(ask(tokens))
	gives(t, digest)(ask(strings.Replace(tokens, "127.0.0.1", "localhost", 1)))
}

func governed(images ...string) *config.Config {
	return &config.Config{Policy: config.Policy{Version: "1", Ceilings: map[string]ceiling.Ceiling{"all": {Images: images}}}}
}

func TestARegistryLeadsNowhereThatAJobCouldNotName(t *testing.T) {
	s, digest := setUp(t)
	var calls atomic.Int32
	var sawLogin atomic.Bool
	inner := strings.Replace(ocitest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		sawLogin.Store(r.Header.Get("Authorization") != "")
		s.ServeHTTP(w, r)
	})), "127.0.0.1", "localhost", 1)
	redirecting := ocitest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v2/" {
			http.Redirect(w, r, "http://"+inner+r.URL.Path+"?signature="+password, http.StatusTemporaryRedirect)
		}
	}))
	challenging := ocitest.Serve(t, withTokens(s, func(*http.Request) string { return inner }))
	write(t, "config.json", fmt.Sprintf(`{"auths": {%q: {"username": "ci", "password": %q}}}`, redirecting, password))

	c := governed("*", redirecting+"/**", challenging+"/**")
	for _, server := range []string{inner, redirecting, challenging} {
		fails(t, oci.Forbidden, "no public address")(resolve(t, c, server))
	}
	assert.Zero(t, calls.Load())

	c.Gateway.PrivateHosts = []string{inner}
	gives(t, digest)(resolve(t, c, redirecting))
	assert.False(t, sawLogin.Load(), "a login goes to its own registry alone")
}

// No connection is made here: the hosts need no name server, and are only judged.
func TestWhichAddressesMayBeDialled(t *testing.T) {
	laptop, listing := &config.Config{}, governed("*")
	listing.Images.Registries = map[string]config.Registry{"10.0.0.7:5000": {PlainHTTP: true}, "169.254.169.254": {}}
	listing.Gateway.Hosts = map[string]config.Address{"fixed.test": {IP: netip.MustParseAddr("10.0.0.9")}}
	for _, c := range []struct {
		config               *config.Config
		registry, host, port string
		allowed              bool
	}{
		{laptop, "10.0.0.7:5000", "10.0.0.7", "5001", true},
		{laptop, "a.test", "10.0.0.7", "443", false},
		{laptop, "a.test", "localhost", "443", false},
		{laptop, "a.test", "::ffff:127.0.0.1", "443", false},
		{laptop, "a.test", "8.8.8.8", "443", true},
		{laptop, "169.254.169.254", "169.254.169.254", "443", false},
		{laptop, "0.0.0.0", "0.0.0.0", "443", false},
		{listing, "10.0.0.7:5000", "10.0.0.7", "5000", true},
		{listing, "10.0.0.7:5001", "10.0.0.7", "5001", false},
		{listing, "169.254.169.254", "169.254.169.254", "443", false},
		{listing, "fixed.test", "fixed.test", "443", true},
	} {
		_, err := (&way{config: c.config, registry: c.registry}).addresses(t.Context(), c.host, c.port)
		assert.Equal(t, c.allowed, err == nil, "%s leading to %s: %v", c.registry, c.host, err)
	}
	for server, allowed := range map[string]bool{
		"localhost:5000": true, "127.0.0.2": true, "[::1]:5000": true, "10.0.0.7:5000": true,
		"10.0.0.7:5001": false, "fixed.test": false, "localhost.a.test": false,
	} {
		assert.Equal(t, allowed, (&way{config: listing}).mayBePlain(server), server)
	}
}

func TestACutDownloadGoesOn(t *testing.T) {
	s, _ := setUp(t)
	data := []byte(strings.Repeat(rand.Text(), 1000))
	digest := s.Put(types.OCILayer, data).Digest.String()
	for _, ranges := range []bool{true, false} {
		var requests atomic.Int32
		server := ocitest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/v2/" && requests.Add(1) == 1 {
				w.Header().Set("Content-Length", strconv.Itoa(len(data)))
				_, _ = w.Write(data[:9000])
				return
			}
			if r.URL.Path != "/v2/" {
				assert.Equal(t, "bytes=9000-", r.Header.Get("Range"))
			}
			if !ranges {
				r.Header.Del("Range")
			}
			s.ServeHTTP(w, r)
		}))
		r, err := open(t, &config.Config{}, server).Blob(t.Context(), digest)
		require.NoError(t, err)
		got, err := io.ReadAll(r)
		require.NoError(t, err)
		require.NoError(t, r.Close())
		assert.True(t, bytes.Equal(data, got), "with ranges: %t", ranges)
	}
}
