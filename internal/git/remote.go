package git

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/textfile"
)

// Remote is another repository, and the means to reach it.
type Remote struct {
	URL string
	// Secret is "user:password" or a bare token, for HTTP. Git gets it in its environment alone.
	Secret string
	Route
	// Trusted lets URL be a path, file:// or ssh. Otherwise it must be http or https.
	Trusted bool
	// AsUser reaches URL with the user's own settings, keys and terminal in place of all the above.
	// It is for the client alone.
	AsUser bool
}

// Route is the operator's way to an HTTP server. Its zero value is the machine's own.
type Route struct {
	// CAFile holds certificates to trust beside the system's.
	CAFile string
	// Address is a fixed answer for the server's name.
	Address netip.Addr
	// Proxy is the URL of a proxy. Direct means none, whatever the environment says.
	Proxy  string
	Direct bool
	// NoRedirects keeps git at the URL that it was given. A secret always does.
	NoRedirects bool
}

// IsHTTP reports whether a repository's address is an http or https URL.
func IsHTTP(address string) bool {
	return strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://")
}

// IsPath reports whether git takes a repository's address for a path: it does unless a colon comes
// before the first slash, as in a URL or in host:path.
func IsPath(address string) bool {
	first, _, _ := strings.Cut(address, "/")
	return !strings.Contains(first, ":")
}

// Check refuses a remote that may not be reached. Its errors leave out the URL, which may hold a password.
func (m Remote) Check() error {
	if !IsHTTP(m.URL) {
		if m.Trusted || m.AsUser {
			return nil
		}
		return fmt.Errorf("a git URL that is not http or https is %w here; let the client pack the repository", ErrUnsupported)
	}
	parsed, err := url.Parse(m.URL)
	if err != nil || parsed.Host == "" {
		return fmt.Errorf("a malformed git URL is %w; write it as https://host/path", ErrUnsupported)
	}
	if parsed.User != nil {
		return fmt.Errorf("a git URL that holds a user or a password is %w; use one of the operator's credentials", ErrUnsupported)
	}
	return nil
}

// env returns the variables that let git reach the remote. It may write files in the git directory.
func (m Remote) env(gitDir string) ([]string, error) {
	if err := m.Check(); err != nil {
		return nil, err
	}
	if !IsHTTP(m.URL) {
		// The operator's repository may belong to another account. Git takes this from no lesser config.
		global := filepath.Join(gitDir, "global")
		return append(inherit("SSH_AUTH_SOCK"), "GIT_ALLOW_PROTOCOL=file:ssh", "GIT_CONFIG_GLOBAL="+global),
			os.WriteFile(global, []byte("[safe]\n\tdirectory = *\n"), 0o600)
	}
	env := append(m.settings(), "GIT_ALLOW_PROTOCOL=http:https", "GIT_HTTP_LOW_SPEED_LIMIT=1", "GIT_HTTP_LOW_SPEED_TIME=120")
	if m.Proxy == "" && !m.Direct {
		env = append(env, inherit("http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY")...)
	}
	if m.CAFile == "" {
		return env, nil
	}
	extra, err := textfile.Read(m.CAFile)
	if err != nil {
		return nil, fmt.Errorf("read the CA file: %w", err)
	}
	bundle := filepath.Join(gitDir, "ca.pem")
	return append(env, "GIT_SSL_CAINFO="+bundle), os.WriteFile(bundle, slices.Concat(systemRoots(), []byte("\n"), extra), 0o600)
}

// settings gives git's config as variables, which keeps a secret out of its arguments and off the disk.
func (m Remote) settings() []string {
	var env []string
	set := func(key, value string) {
		n := len(env) / 2
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", n, key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", n, value))
	}
	if m.Secret != "" {
		set("http.extraHeader", "Authorization: Basic "+m.basic())
	}
	// Git would send the header to wherever a redirect led. This also stops a server's list of alternates.
	if m.Secret != "" || m.NoRedirects {
		set("http.followRedirects", "false")
	}
	if m.Proxy != "" {
		set("http.proxy", m.Proxy)
	}
	if u, err := url.Parse(m.URL); err == nil && m.Address.IsValid() {
		port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
		set("http.curloptResolve", fmt.Sprintf("%s:%s:%s", u.Hostname(), port, m.Address))
	}
	return append(env, fmt.Sprintf("GIT_CONFIG_COUNT=%d", len(env)/2))
}

// systemRoots returns the machine's CA bundle, which git drops when it is given another.
func systemRoots() []byte {
	for _, name := range []string{
		os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
	} {
		if roots, err := os.ReadFile(name); err == nil {
			return roots
		}
	}
	return nil
}

func (m Remote) basic() string {
	pair := m.Secret
	if !strings.Contains(pair, ":") {
		pair = "x-access-token:" + pair
	}
	return base64.StdEncoding.EncodeToString([]byte(pair))
}

// redact removes the secret from git's words, which may quote a server that echoes it.
func (m Remote) redact(text string) string {
	if m.Secret == "" {
		return text
	}
	// Some hosts take the token as the user, with no password.
	user, password, _ := strings.Cut(m.Secret, ":")
	if password == "" || password == "x-oauth-basic" {
		password = user
	}
	return strings.NewReplacer(m.basic(), "***", m.Secret, "***", password, "***").Replace(text)
}
