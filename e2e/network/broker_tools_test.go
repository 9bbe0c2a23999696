//go:build tools && linux

package network

import (
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/network/upstream"
)

func TestToolTheBrokerAddsEachFormOfCredential(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	hello := upstream.Text("hello")
	bearer, custom, basic := s.servers.HTTPS("bearer.test", hello), s.servers.HTTPS("custom.test", hello), s.servers.HTTPS("basic.test", hello)
	bystander := s.servers.HTTPS("bystander.test", hello)
	redirector := s.servers.HTTPS("redirector.test", http.RedirectHandler(bystander.URL, http.StatusFound))
	s.configure("credentials:\n" +
		s.credential("bearer", bearer.Host, "authority: {model: write}") +
		s.credential("custom", custom.Host, `authority: {model: write}, header: "X-Api-Key: {secret}", guest_env: KEY`) +
		s.credential("basic", basic.Host, "authority: {model: write}, basic_user: robot") +
		s.credential("redirector", redirector.Host, "authority: {model: write}") +
		s.credential("uncovered", bystander.Host, "authority: {billing: write}"))
	o := s.script(granted+allow(bearer.Host, custom.Host, basic.Host, redirector.Host, bystander.Host),
		fmt.Sprintf(`%sask %s; ask -H "X-Api-Key: $KEY" %s; ask %s; ask --location-trusted %s`, curl, bearer.URL, custom.URL, basic.URL, redirector.URL))
	o.prints("200", "200", "200", "200")
	assert.Equal(t, "Bearer "+secret, bearer.Requests()[0].Header.Get("Authorization"))
	assert.Equal(t, []string{secret}, custom.Requests()[0].Header.Values("X-Api-Key"))
	assert.Equal(t, "Basic "+base64.StdEncoding.EncodeToString([]byte("robot:"+secret)), basic.Requests()[0].Header.Get("Authorization"))
	assert.Empty(t, bystander.Requests()[0].Header.Get("Authorization"))
	assert.Equal(t, "bearer", o.decisions()[0].Credential)
}

func TestToolAGrantIsBoundToMethodPathAndRate(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	api := s.servers.HTTPS("api.test", upstream.Text("hello"))
	s.configure("credentials:\n" + s.credential("key", api.Host, `authority: {model: write}, methods: [POST], paths: ["/v1/**"], rate: 2/d, guest_env: KEY`))
	o := s.script(granted+allow(api.Host), curl+"api="+api.URL+`; key="Authorization: Bearer $KEY"
		ask -H "$key" $api/v1/chat; ask -H "$key" -d x $api/admin; ask $api/public
		for round in 1 2 3; do ask -H "$key" -d x $api/v1/chat; done`)
	o.prints("403 credential_scope", "403 credential_scope", "200", "200", "200", "429 credential_rate")
	require.Equal(t, []string{"GET /public", "POST /v1/chat", "POST /v1/chat"}, api.Asked())
	assert.Empty(t, api.Requests()[0].Header.Get("Authorization"))
}

func TestToolASecretTravelsWithoutTLSOnlyIfTheOperatorSaysSo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	careful := s.servers.Start(upstream.Site{Name: "careful.test", Plain: true, Handler: upstream.Text("hello")})
	willing := s.servers.Start(upstream.Site{Name: "willing.test", Plain: true, Handler: upstream.Text("hello")})
	s.configure("credentials:\n" + s.credential("careful", careful.Host, "authority: {model: write}, guest_env: KEY") +
		s.credential("willing", willing.Host, "authority: {model: write}, plain_http: true"))
	o := s.script(granted+allow(careful.Host, willing.Host),
		fmt.Sprintf(`%sask -H "Authorization: Bearer $KEY" %s; ask %[2]s; ask %s`, curl, careful.URL, willing.URL))
	o.prints("403 credential_plain_http", "200", "200")
	require.Len(t, careful.Requests(), 1)
	assert.Empty(t, careful.Requests()[0].Header.Get("Authorization"))
	assert.Equal(t, "Bearer "+secret, willing.Requests()[0].Header.Get("Authorization"))
}

func TestToolAnEchoedSecretDoesNotReachTheGuest(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	routes := http.NewServeMux()
	routes.HandleFunc("/plain", echo)
	routes.HandleFunc("/encoded", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "bad key:", url.QueryEscape(secret), base64.StdEncoding.EncodeToString([]byte(secret)))
	})
	routes.HandleFunc("/split", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "bad key: ", secret[:10])
		w.(http.Flusher).Flush()
		fmt.Fprintln(w, secret[10:])
	})
	routes.HandleFunc("/packed", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		defer packed.Close()
		fmt.Fprintln(packed, "bad key:", secret)
	})
	api := s.servers.HTTPS("api.test", routes)
	s.configure("credentials:\n" + s.credential("key", api.Host, "authority: {model: write}"))
	// The log's own redaction does not know this spelling, so it shows what the guest was given.
	o := s.script(granted+allow(api.Host), `
		for version in --http1.1 --http2; do
			curl -sS $version --include --compressed "`+api.URL+`/{plain,encoded,split,packed}"
		done | sed 's/./& /g'`)
	given := strings.ReplaceAll(o.File("logs/main.stdout"), " ", "")
	assert.Len(t, regexp.MustCompile(`badkey:(Bearer)?\*{20}`).FindAllString(given, -1), 8, given)
	lacks(t, "what the guest was given", given, secret[4:], url.QueryEscape(secret), base64.StdEncoding.EncodeToString([]byte(secret))[4:28])
}
