//go:build tools && linux

package network

import (
	"archive/zip"
	"bytes"
	"crypto/ed25519"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/e2e/network/upstream"
	"github.com/triplane-run/triplane/internal/porttest"
)

// Each client runs with no set-up, and with verification on.

func TestToolRuntimesCallAnAllowedHost(t *testing.T) {
	t.Parallel()
	for name, program := range map[string]struct{ file, source, command string }{
		"node": {"main.mjs", `process.stdout.write(await (await fetch(process.argv[2])).text())`, "node"},
		"python": {"main.py", `
import ssl, sys, urllib.request
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen(sys.argv[1], context=strict).read().decode(), end="")`, "python3"},
		"java": {"Main.java", `
import java.net.URI;
import java.net.http.*;
class Main {
  public static void main(String[] args) throws Exception {
    var request = HttpRequest.newBuilder(URI.create(args[0])).build();
    System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
  }
}`, "java"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			api := s.servers.HTTPS("api.test", upstream.Text("hello"))
			s.configure(upstream.HostImage(t, "node", "java"))
			s.Write("bin/"+program.file, program.source)
			o := s.script(allow(api.Host), program.command+` "$TRIPLANE_FILES/`+program.file+`" `+api.URL).prints("hello")
			assert.Empty(t, o.File("logs/main.stderr"))
			assert.Equal(t, []string{"allow https api.test rule"}, o.verdicts())
		})
	}
}

func TestToolNPMInstalls(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Write("package/package.json", `{"name": "@shop/answer", "version": "1.0.0"}`)
	s.Write("package/index.js", "module.exports = 42")
	s.Sh(".", "tar czf answer.tgz package")
	registry := s.servers.HTTPS("registry.test", upstream.NPM(t, s.Path("answer.tgz")))
	s.configure(upstream.HostImage(t, "node"))
	s.script(allow(registry.Host), "npm install --registry "+registry.URL+` @shop/answer@1.0.0 >&2; node -p 'require("@shop/answer")'`).prints("42")
}

func TestToolPipInstalls(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const wheel = "answer-1.0-py3-none-any.whl"
	index := s.servers.HTTPS("pypi.test", http.FileServerFS(fstest.MapFS{
		"simple/answer/index.html": {Data: []byte(`<!DOCTYPE html><a href="/` + wheel + `">` + wheel + `</a>`)},
		wheel: {Data: zipped(t, harness.Files{
			"answer.py":                     "print(42)",
			"answer-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: answer\nVersion: 1.0\n",
			"answer-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			"answer-1.0.dist-info/RECORD":   "",
		})},
	}))
	s.configure("")
	s.script(allow(index.Host), "python3 -m pip install --target . --index-url "+index.URL+"/simple answer >&2; python3 -m answer").prints("42")
}

func TestToolGoDownloadsAModule(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const module, manifest = "shop.test/answer", "module shop.test/answer\n"
	proxy := s.servers.HTTPS("proxy.test", http.FileServerFS(fstest.MapFS{
		module + "/@v/v1.0.0.info": {Data: []byte(`{"Version": "v1.0.0"}`)},
		module + "/@v/v1.0.0.mod":  {Data: []byte(manifest)},
		module + "/@v/v1.0.0.zip":  {Data: zipped(t, harness.Files{module + "@v1.0.0/go.mod": manifest, module + "@v1.0.0/answer": "42\n"})},
	}))
	s.configure(upstream.HostImage(t, "go"))
	s.script(allow(proxy.Host), "GOSUMDB=off GOPROXY="+proxy.URL+" go mod download "+module+"@v1.0.0; cat ~/go/pkg/mod/"+module+"@v1.0.0/answer").prints("42")
}

func TestToolCargoFetchesACrate(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Repo("served/answer", harness.Files{"Cargo.toml": "[package]\nname = 'answer'\nversion = '1.0.0'\n", "src/lib.rs": "// 42\n"})
	git := s.servers.HTTPS("git.test", upstream.Git(t, s.Path("served")))
	toolchain, err := exec.Command("rustc", "--print", "sysroot").Output()
	require.NoError(t, err)
	s.configure(fmt.Sprintf("host_image: {folders: [%q]}", bytes.TrimSpace(toolchain)))
	s.script(allow(git.Host), `
		cargo init --vcs none --name shop; echo 'answer = {git = "`+git.URL+`/answer"}' >>Cargo.toml
		cargo fetch; cat ~/.cargo/git/checkouts/answer-*/*/src/lib.rs`).prints("// 42")
}

func TestToolPsqlReachesPostgres(t *testing.T) {
	t.Parallel()
	s := newSite(t, harness.Unprivileged) // as Postgres demands
	bins, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	require.NotEmpty(t, bins, "install postgresql")
	port := int(porttest.Reserve(t).Port())
	s.Sh(".", bins[0]+"/initdb --no-sync --auth=scram-sha-256 --username=shop --pwfile="+s.Write("password", "letmein")+" db")
	postgres := s.Launch(s.Program(bins[0]+"/postgres", "-D", "db", "-h", "127.0.0.1", "-p", strconv.Itoa(port), "-k", ""))
	t.Cleanup(func() { postgres.Stop() })
	postgres.Await("ready to accept connections")
	db := s.servers.Name("db.test", port)
	s.configure("")
	script := bins[0] + "/psql -At postgres://shop:letmein@" + db + "/postgres -c 'select 6 * 7' || echo refused"
	assert.Equal(t, []string{"allow tcp db.test rule"}, s.script(allow(db), script).prints("42").verdicts())
	assert.Equal(t, []string{"deny tcp db.test not_allowed"}, s.script(allow("db.test"), script).prints("refused").verdicts())
}

func TestToolSSHRunsACommand(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	identity, err := ssh.NewSignerFromKey(key)
	require.NoError(t, err)
	settings := &ssh.ServerConfig{NoClientAuth: true}
	settings.AddHostKey(identity)
	host := s.servers.TCP("ssh.test", func(conn net.Conn) { serveSSH(conn, settings) })
	s.configure("")
	s.Write("bin/known_hosts", "* "+string(ssh.MarshalAuthorizedKey(identity.PublicKey())))
	script := `ssh -o StrictHostKeyChecking=yes -o UserKnownHostsFile="$TRIPLANE_FILES/known_hosts" ssh://` + host + " answer || echo refused"
	s.script(allow(host), script).prints("42")
	s.script("", script).prints("refused")
}

// serveSSH answers any command with 42. The client reports whatever goes wrong.
func serveSSH(conn net.Conn, settings *ssh.ServerConfig) {
	_, offers, global, err := ssh.NewServerConn(conn, settings)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(global)
	for offer := range offers {
		session, requests, err := offer.Accept()
		if err != nil {
			return
		}
		for request := range requests {
			_ = request.Reply(true, nil)
			if request.Type == "exec" {
				fmt.Fprintln(session, 42)
				_, _ = session.SendRequest("exit-status", false, make([]byte, 4))
				session.Close()
			}
		}
	}
}

func zipped(t *testing.T, files harness.Files) []byte {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for name, content := range files {
		file, err := archive.Create(name)
		require.NoError(t, err)
		fmt.Fprint(file, content)
	}
	require.NoError(t, archive.Close())
	return packed.Bytes()
}
