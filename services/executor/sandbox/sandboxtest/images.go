//go:build linux

package sandboxtest

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/images/imagestest"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// borrowed returns some of this machine's programs, in /usr/bin, and the libraries that they load.
func (f *fixture) borrowed(programs ...string) (items []item) {
	sources := map[string]string{}
	for _, name := range programs {
		program, err := exec.LookPath(name)
		require.NoError(f, err)
		sources["/usr/bin/"+name] = program
		libraries, _ := exec.Command("ldd", program).Output() // it fails for a static program
		for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1) {
			sources[library] = library
		}
	}
	for p, source := range sources {
		content, err := os.ReadFile(source)
		require.NoError(f, err)
		items = append(items, file(p, string(content)).mode(0o755))
	}
	return items
}

func (f *fixture) image(env []string, items ...item) *sandbox.Image {
	f.uses(events.FeatureOCIImages)
	r, err := layerOf(items...)()
	require.NoError(f, err)
	content, err := io.ReadAll(r)
	require.NoError(f, err)
	return imagestest.New(f, env, content)
}

// shellImage is a spec whose image has a shell, a few tools and the given files.
func (f *fixture) shellImage(env []string, items ...item) sandbox.Spec {
	spec := f.spec()
	tools := f.borrowed("sh", "cat", "ls", "rm", "mkdir", "mv", "id", "touch", "chmod", "ln", "stat", "mkfifo")
	spec.Image = f.image(env, slices.Concat(tools, []item{link("/bin", "usr/bin")}, items)...)
	return spec
}

// again is a spec for a box that goes on from some layers.
func (f *fixture) again(spec sandbox.Spec, layers ...layer.Layer) sandbox.Spec {
	spec.Name, spec.Layers = f.spec().Name, layers
	return spec
}

const listApp = "cd /app; ls -ApR; stat -c '%n %a %F' *; cat kept edited was-folder swapped/* lib/*"

var imageCases = []testCase{
	{"an image brings its files and variables, and nothing of the host's", func(f *fixture) {
		b := f.create(f.shellImage([]string{"PATH=/opt/tool/bin:/bin", "GREETING=hello", "HOME=/root"},
			file("/opt/tool/bin/greet", "#!/bin/sh\necho $GREETING").mode(0o700), file("/etc/passwd", "root:x:0:0::/root:/bin/sh"),
			file("/workspace/stale", ""), file("/tmp/stale", "")))
		assert.Equal(f, "hello\n", b.exec("greet").stdout)
		assert.Equal(f, "bye\n", b.run(sandbox.Command{Argv: []string{"greet"}, Dir: "/", Env: map[string]string{"GREETING": "bye"}}).stdout)
		assert.Equal(f, "sandbox\n/tmp/home\nhome\n", b.sh(`id -un; echo "$HOME"; ls -A; ls -A /tmp; test ! -e /usr/bin/git; test ! -e /usr/share`))
		assert.Empty(f, b.writable("/", "/opt", "/opt/tool/bin", "/etc", "/usr/bin"))
		b.sh("printf 1 >a")
		assert.Equal(f, map[string]string{"/workspace/a": "1"}, b.changed())
		b.assertMountsClosed()
	}},
	{"an image with no shell runs a list", func(f *fixture) {
		spec := f.spec(layerOf(file("/workspace/a", "1")))
		spec.Image = f.image(nil, f.borrowed("cat")...)
		b := f.create(spec)
		assert.Equal(f, "1", b.exec("cat", "a").stdout)
		out := b.try("cat a")
		assert.Equal(f, 127, out.ExitCode)
		assert.Contains(f, out.stderr, "no shell")
	}},
	{"an image's links lead to nothing of the host's", func(f *fixture) {
		outside := f.TempDir()
		require.NoError(f, os.WriteFile(outside+"/passwd", []byte("secret:x:7:7:::\n"), 0o644))
		require.NoError(f, os.WriteFile(outside+"/roots", []byte("secret"), 0o644))
		var links []item
		for _, p := range []string{"/etc", "/workspace", "/tmp", "/proc", "/dev", "/sys", "/triplane", "/var"} {
			links = append(links, link(p, outside))
		}
		spec := f.shellImage([]string{"SSL_CERT_FILE=/var/roots"}, links...)
		spec.Gateway = NewGateway(f)
		b := f.create(spec)
		assert.NotContains(f, b.sh(`touch a /tmp/a; test ! -e /var/passwd; cat /etc/passwd "$SSL_CERT_FILE" /proc/self/stat >/dev/stdout`), "secret")
		entries, err := os.ReadDir(outside)
		require.NoError(f, err)
		assert.Len(f, entries, 2)

		spec = f.again(spec)
		spec.Filesystem.Write = []string{"/var/cache"}
		require.ErrorIs(f, f.refused(spec), sandbox.ErrNotRegular)
	}},
	{"an image's own trust stores gain the gateway's CA", func(f *fixture) {
		own, gateway := string(NewGateway(f).CA()), NewGateway(f)
		spec := f.shellImage([]string{"NODE_EXTRA_CA_CERTS=/elsewhere", "JAVA_HOME=/opt/java"},
			file("/share/roots.pem", own), link("/etc/ssl/certs/ca-certificates.crt", "/share/roots.pem"), file("/opt/java/lib/security/cacerts", "old"))
		spec.Gateway = gateway
		b := f.create(spec)
		assert.Equal(f, own+"\n"+string(gateway.CA()), b.sh("cat /etc/ssl/certs/ca-certificates.crt"))
		assert.Equal(f, string(gateway.CA()), b.sh(`cat "$NODE_EXTRA_CA_CERTS"`))
		assert.Equal(f, b.sh("cat /etc/triplane/cacerts"), b.sh("cat /opt/java/lib/security/cacerts"))
	}},
	{"a writable folder of an image starts with its content, and only it can change", func(f *fixture) {
		spec := f.shellImage(nil, file("/var/cache/a", "1"), file("/var/cache/b", "2"), file("/var/lib/c", "3"))
		spec.Filesystem.Write = []string{"/var/cache", "/var/new"}
		if !f.driver.Profile().Has(events.FeatureWritableImage) {
			require.ErrorIs(f, f.refused(spec), sandbox.ErrUnenforceable)
		}
		f.uses(events.FeatureWritableImage)
		b := f.create(spec)
		assert.Equal(f, "14", b.sh("cd /var/cache; printf 4 >>a; rm b; printf 5 >/var/new/d; cat a"))
		assert.Empty(f, b.writable("/", "/var", "/var/lib", "/workspace"))
		assert.Equal(f, map[string]string{"/var/cache/a": "14", "/var/cache/b": gone, "/var/new/d": "5"}, b.changed())
		assert.Equal(f, "12", f.create(f.again(spec)).sh("cat /var/cache/*"), "the image is as it was")
	}},
	{"a writable root passes from box to box", func(f *fixture) {
		f.uses(events.FeatureWritableImage)
		spec := f.shellImage(nil, file("/app/kept", "1"), file("/app/edited", "2"), file("/app/gone/a", ""), file("/app/swapped/old", "3"),
			file("/app/was-folder/a", ""), file("/app/was-file", ""), file("/app/lib/a", "4"), file("/app/lib/b", "5"), file("/app/to-pipe", ""),
			file("/top", ""), file("/workspace/same", "image"))
		spec.Filesystem.Write, spec.Gateway = []string{"/"}, NewGateway(f)
		layers := []layer.Layer{layerOf(file("/workspace/same", "job"))}
		b := f.create(f.again(spec, layers...))
		assert.Empty(f, b.changed())
		assert.Empty(f, b.writable("/dev", "/sys", "/etc/triplane", sandbox.Mailboxes, sandbox.Inbox))
		for _, script := range []string{
			"rm same /top; cd /app; printf 6 >>edited; rm -r gone swapped was-folder lib/a; printf 7 >was-folder; chmod 600 kept; touch /new " + sandbox.Outbox + "/a",
			"cd /app; mkdir swapped; printf 8 >swapped/new; rm was-file to-pipe; mkdir was-file; mkfifo to-pipe; ln -s kept link",
			"cd /app; rm -rf lib to-pipe; mkdir lib; printf 9 >lib/c",
		} {
			b.sh(script)
			layers = append(layers, b.changes())
		}
		want := b.sh(listApp)
		require.Contains(f, want, "126789")
		next := f.create(f.again(spec, layers...))
		assert.Equal(f, want, next.sh(listApp))
		assert.Empty(f, next.sh("test -e /new; test ! -e /top; ls -A /workspace"))
		assert.Empty(f, next.changed())
	}},
}
