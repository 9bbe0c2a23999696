//go:build linux

package network

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/e2e/network/upstream"
	"github.com/triplane-run/triplane/internal/porttest"
)

const secret = "s3cret+of/the=operator-7Qx"

// granted is the part of an execution plane that is granted every credential of these tests.
const granted = "authority: {model: write, repository: read}, "

// credential is the config of one credential that holds the secret.
func (s site) credential(name, host, fields string) string {
	s.Setenv("OPERATOR_SECRET", secret)
	return fmt.Sprintf("  %s: {from_env: OPERATOR_SECRET, host: %q, %s}\n", name, host, fields)
}

// echo gives a request's credentials back, as careless error pages do.
func echo(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Seen", r.Header.Get("Authorization"))
	fmt.Fprintln(w, "bad key:", r.Header.Get("Authorization"))
}

func TestPromiseTheGuestNeverHoldsASecret(t *testing.T) {
	isolate(t, func(_ site, _ *nameServer) {
		harness.EachUser(t, func(t *testing.T, w *harness.World) {
			s := siteIn(t, w)
			api := s.servers.HTTPS("api.test", http.HandlerFunc(echo))
			// The guest reports to a server, because its logs would be redacted.
			reports := make(chan string, 1)
			witness := s.servers.HTTPS("witness.test", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				report, _ := io.ReadAll(r.Body)
				reports <- string(report)
			}))
			apiPort, natsPort := int(porttest.Reserve(t).Port()), int(porttest.Reserve(t).Port())
			ownAPI, ownNATS := s.servers.Name("own.test", apiPort), s.servers.Name("own.test", natsPort)
			s.configure("credentials:\n" + s.credential("key", api.Host, "authority: {model: write}, guest_env: MODEL_KEY"))
			const token = "token-of-the-deployment-4Zk"
			s.Setenv("TRIPLANE_TOKEN", token)
			s.Up("--listen", fmt.Sprint("127.0.0.1:", apiPort), "--nats-listen", fmt.Sprint("127.0.0.1:", natsPort))

			o := s.script(granted+allow(api.Host, witness.Host, ownAPI, ownNATS), fmt.Sprintf(`
				{
					client get -H "Authorization: Bearer $MODEL_KEY" %s
					env
					cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline || true
					find /etc/triplane /tmp /workspace /dev/shm /triplane -type f ! -name client -exec cat {} +
				} | client get -X POST %s >/dev/null
				client get http://%s/readyz http://%s/
				client send tcp 127.0.0.1:%d hello || true
				client send udp 192.0.2.1:4222 hello | grep -o 'not permitted'
				ls -l /proc/self/fd | grep -c socket: || true
				tail -n +2 /proc/net/route | cut -f 1 | sort -u`, api.URL, witness.URL, ownAPI, ownNATS, natsPort))
			o.prints("403 own_port", "403 own_port", fmt.Sprintf("dial tcp 127.0.0.1:%d: connect: connection refused", natsPort), "not permitted", "0", "lo")

			require.Len(t, api.Requests(), 1)
			assert.Equal(t, "Bearer "+secret, api.Requests()[0].Header.Get("Authorization"))
			report := <-reports
			for _, sign := range []string{"200 bad key: Bearer ***", "MODEL_KEY=", "BEGIN CERTIFICATE"} {
				require.Contains(t, report, sign)
			}
			lacks(t, "what the guest could find", report, secret, token, "PRIVATE KEY", "OPERATOR_SECRET")
			lacks(t, "the data directory", readAll(t, s.Data), secret)
			assert.Equal(t, []string{"key"}, o.Run.Grants)
			assert.Equal(t, "confirmed", o.Receipt.Cleanup.Grants)
		})
	})
}

func TestGitFetchesWithABrokeredPasswordAndCannotPush(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Repo("shop", harness.Files{"price": "42\n"})
	s.Sh(".", "git clone -q --bare shop served/shop.git")
	git := s.servers.HTTPS("git.test", upstream.BasicAuth("robot", secret, upstream.Git(t, s.Path("served"))))
	s.configure("credentials:\n" + s.credential("git", git.Host, "authority: {repository: read}, basic_user: robot"))

	o := s.script(granted+allow(git.Host), `
		git clone -q `+git.URL+`/shop.git /tmp/shop; cd /tmp/shop; cat price
		git fetch -q
		git push origin HEAD:refs/heads/new || echo refused`)
	o.prints("42", "refused")
	assert.Equal(t, []string{"allow https git.test rule", "deny https git.test push_not_allowed"}, o.verdicts())
	assert.Equal(t, "* main", s.Sh("served/shop.git", "git branch"))
	assert.NotContains(t, strings.Join(git.Asked(), "\n"), "receive-pack")

	ungranted := s.script(allow(git.Host), "git clone -q "+git.URL+"/shop.git /tmp/shop || echo refused")
	assert.Empty(t, ungranted.prints("refused").Run.Grants)

	unbrokered := s.script(granted+fmt.Sprintf("network: {allow: [%q], credential_mode: none}", git.Host), "git clone -q "+git.URL+"/shop.git /tmp/shop || echo refused")
	assert.Empty(t, unbrokered.prints("refused").Run.Grants)
}

func TestStatedAuthorityRefusesAPushWithTheGuestsOwnPassword(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Repo("shop", harness.Files{"price": "42\n"})
	s.Sh(".", "git clone -q --bare shop served/shop.git")
	git := s.servers.HTTPS("git.test", upstream.BasicAuth("me", "mine", upstream.Git(t, s.Path("served"))))
	s.configure("")
	for authority, want := range map[string]string{"repository: read": "refused", "repository: none": "refused", "repository: write": "pushed", "": "pushed"} {
		s.script("authority: {"+authority+"}, "+allow(git.Host), `
			git clone -q https://me:mine@`+git.Host+`/shop.git /tmp/shop; cd /tmp/shop
			git push -q origin HEAD:refs/heads/$TRIPLANE_JOB && echo pushed || echo refused`).prints(want)
	}
	assert.Len(t, strings.Fields(s.Sh("served/shop.git", "git branch --format='%(refname)'")), 3)
}

func TestRunNeedsNoConfigToAllowAHostAndLendASecret(t *testing.T) {
	isolate(t, func(s site, _ *nameServer) {
		api := s.servers.Start(upstream.Site{Name: "api.test", Port: 443, Handler: http.HandlerFunc(echo)})
		run := func(script string, flags ...string) harness.Result {
			// The range vouches for where the name leads.
			return s.Run(slices.Concat([]string{"run", "--dir", "bin", "--allow", "127.0.0.1/32"}, flags, []string{"--", "sh", "-c", script})...)
		}
		blocked := run("./client get https://api.test/")
		assert.Equal(t, "403 not_allowed\n", blocked.OK())
		assert.Contains(t, blocked.Stderr, `execution_plane.network.allow: ["api.test"], or --allow api.test`)

		allowed := run("./client get https://api.test/", "--allow", "api.test")
		assert.Equal(t, "200 bad key:\n", allowed.OK())
		assert.NotContains(t, allowed.Stderr, "blocked")

		s.Setenv("MODEL_KEY", secret)
		lent := run(`./client get -H "Authorization: Bearer $MODEL_KEY" https://api.test/; echo "$MODEL_KEY" | grep -c '[s]3cret'; true`, "--secret", "MODEL_KEY@api.test")
		assert.Equal(t, "200 bad key: Bearer "+strings.Repeat("*", len(secret))+"\n0\n", lent.OK())
		run(`./client get -H "X-Api-Key: $MODEL_KEY" https://api.test/`, "--secret", "MODEL_KEY@api.test").OK()
		require.Len(t, api.Requests(), 3)
		assert.Equal(t, secret, api.Requests()[2].Header.Get("X-Api-Key"))
		assert.Empty(t, api.Requests()[2].Header.Get("Authorization"))
		assert.Equal(t, "Bearer "+secret, api.Requests()[1].Header.Get("Authorization"))
		lacks(t, "the data directory", readAll(t, s.Data), secret)
	})
}

func TestRetriesAndChecksShareOneRate(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	api := s.servers.HTTPS("api.test", upstream.Text("hello"))
	s.configure("credentials:\n" + s.credential("key", api.Host, "authority: {model: write}, rate: 2/h"))
	ask := "client get " + api.URL
	o := s.succeed(s.job(granted+allow(api.Host), fmt.Sprintf("steps: [{retries: 2, %s}]\nchecks: [{name: main, network: [%q], %s}]",
		sh(ask+" | grep 429"), api.Host, sh(ask))))
	o.prints("429 credential_rate")
	assert.Len(t, api.Requests(), 2)
}
