//go:build tools

package images

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/oci/ocitest"
	"github.com/triplane-run/triplane/pkg/events"
)

const printsVersion = "steps: [{name: print, run: [cat, /version]}]\nimage: "

func printed(t *testing.T, w *harness.World, id string) string {
	t.Helper()
	status := statusOf(w.Run("wait", id, "--json"))
	require.Equal(t, events.Succeeded, status.State, status.Message)
	return w.Evidence(id).File("logs/print.stdout")
}

func cached(w *harness.World) (digests []string) {
	for _, cache := range harness.JSON[events.Images](w.Run("image", "ls", "--json")).Caches {
		for _, image := range cache.Images {
			digests = append(digests, image.Digest)
		}
	}
	return digests
}

func TestToolARealRegistry(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	r := startRegistry(t, w)
	w.Configure("images: {" + r.settings() + "}")
	server := w.Up()

	t.Run("many jobs share one pull of Debian, and get its ENV and PATH", func(t *testing.T) {
		digest := debian(t)
		name := r.push(t, "debian:12", digest)
		var ids []string
		for range 5 {
			ids = append(ids, w.Submit("env: {WHOM: job}\nsteps: [{name: print, run: 'greet; ! test -e /etc/issue && git init -q && dpkg-query -Wf\\${Package} dash'}]\nimage: "+name))
		}
		for _, id := range ids {
			assert.Equal(t, "hello, job\ndash", printed(t, w, id))
		}
		r.assertDownloads(t, 1, filesOf(t, built, digest)[0].Digest)
		assert.Equal(t, "hello, image\n", w.Run("run", "--image", name, "--", "greet").OK())
		e := w.Evidence(ids[0])
		assert.Equal(t, digest, e.Run.Attempts[0].ImageVersion)
		assert.NotContains(t, e.Risks(), "unpinned_image")
	})

	t.Run("a job runs what its tag stood for at intake", func(t *testing.T) {
		name := r.push(t, "tools:1", shellless(t, "first"))
		id := w.Submit("steps: [{wait_for: go}, {name: print, run: [cat, /version]}]\nimage: " + name)
		r.push(t, "tools:1", shellless(t, "second"))
		w.Run("signal", id, "go").OK()
		assert.Equal(t, "first", printed(t, w, id))
		assert.Equal(t, "second", printed(t, w, w.Submit(printsVersion+name)))
	})

	t.Run("a string needs a shell", func(t *testing.T) {
		status := w.RunJob("steps: [{name: print, run: cat /version}]\nimage: " + r.push(t, "tools:2", shellless(t, "")))
		assert.Equal(t, events.Failed, status.State)
		assert.Regexp(t, "no shell.* list", w.Evidence(status.ID).File("logs/print.stderr"))
	})

	t.Run("damaged content never runs, and is not kept", func(t *testing.T) {
		digest := shellless(t, "sound")
		name, layer := r.push(t, "tools:3", digest), r.stored(filesOf(t, built, digest)[0].Digest)
		sound := w.Read(layer)
		w.Write(layer, string(built.Get(filesOf(t, built, shellless(t, "wrong"))[0].Digest)))
		status := w.RunJob(printsVersion + name)
		assert.Equal(t, events.ReasonImageInvalid, status.Reason)
		assert.Contains(t, status.Message, "does not match")
		assert.Contains(t, w.Run("image", "pull", name).Exits(1).Stdout, "does not match")
		assert.NotContains(t, cached(w), digest)
		w.Write(layer, sound)
		assert.Equal(t, "sound", printed(t, w, w.Submit(printsVersion+name)))
	})

	t.Run("pull and prune", func(t *testing.T) {
		digest := shellless(t, "pulled")
		name, layer := r.push(t, "tools:4", digest), filesOf(t, built, digest)[0].Digest
		assert.Contains(t, w.Run("image", "pull", name).OK(), digest)
		assert.Regexp(t, name+" +"+digest[:19]+".* cached on ", w.Run("image", "ls").OK())
		assert.Equal(t, "pulled", printed(t, w, w.Submit(printsVersion+name)))
		r.assertDownloads(t, 1, layer)

		assert.Contains(t, w.Run("image", "prune", "--unused-for", "1h").OK(), "no cache held")
		assert.Contains(t, w.Run("image", "prune").OK(), "dropped "+name)
		assert.Empty(t, cached(w))
		assert.Equal(t, "pulled", printed(t, w, w.Submit(printsVersion+name)))
		r.assertDownloads(t, 2, layer)
	})

	t.Run("the login is DOCKER_CONFIG's, and is shown nowhere", func(t *testing.T) {
		name := r.push(t, "tools:5", shellless(t, "let in"))
		assert.Contains(t, refused(t, events.Invalid, try(w, printsVersion+name+"0")), "has no image tools:50")
		assert.NotContains(t, server.Stop().Stderr, password)

		r.login("other", "a-wrong-password")
		w.Setenv("DOCKER_CONFIG", "other")
		result := try(w, printsVersion+name)
		assert.Contains(t, refused(t, events.Invalid, result), "refuses the server's login")
		assert.NotContains(t, result.String(), "a-wrong-password")
		r.login("other", password)
		assert.Equal(t, "let in", w.Run("run", "--image", name, "--", "cat", "/version").OK())
	})
}

// savedAsOfOld is a file as `docker save` wrote it before release 25.
func savedAsOfOld(t *testing.T, digest, name string) []byte {
	files := filesOf(t, built, digest)
	manifest, err := json.Marshal([]struct {
		Config           string
		RepoTags, Layers []string
	}{{"config.json", []string{name}, []string{"0/layer.tar"}}})
	require.NoError(t, err)
	return tarOf(t, map[string]string{"manifest.json": string(manifest), "0/layer.tar": string(built.Get(files[0].Digest)), "config.json": string(built.Get(files[1].Digest))})
}

func TestToolImportedImagesRunInADeployment(t *testing.T) {
	t.Parallel()
	w := harness.New(t, harness.Unprivileged)
	w.ServeAll()
	// A name that is not imported leads to a registry, and this one has nothing.
	tools := ocitest.Serve(t, &ocitest.Store{}) + "/tools"

	first := shellless(t, "from a layout")
	for name, content := range layoutOf(t, built, first) {
		w.Write("layout/"+name, content)
	}
	assert.Contains(t, refused(t, events.Invalid, w.Run("image", "import", "layout", "--json")), "give a name")
	assert.Equal(t, fmt.Sprintf("imported %s:1 %s\n", tools, first), w.Run("image", "import", "layout", tools+":1").OK())
	early := w.Submit("steps: [{wait_for: go}, {name: print, run: [cat, /version]}]\nimage: " + tools + "@" + first)

	w.Write("saved.tgz", string(ocitest.Gzip(savedAsOfOld(t, shellless(t, "from docker save"), tools+":1"))))
	w.Sh(".", "cat saved.tgz | triplane image import -")
	w.Run("image", "pull", tools+":1").OK()
	assert.Equal(t, "from docker save", printed(t, w, w.Submit(printsVersion+tools+":1")))
	listed := harness.JSON[events.Images](w.Run("image", "ls", "--json")).Imported
	require.Len(t, listed, 1, "the second took the name of the first")
	assert.True(t, slices.Contains(cached(w), listed[0].Image.Digest))

	w.Run("image", "rm", tools+":1").OK()
	refused(t, events.NotFound, w.Run("image", "rm", tools+":1", "--json"))
	assert.Contains(t, refused(t, events.Invalid, try(w, printsVersion+tools+":1")), "has no image")
	w.Run("signal", early, "go").OK()
	assert.Equal(t, "from a layout", printed(t, w, early))
	assert.Contains(t, refused(t, events.Invalid, w.Run("retry", early, "--json")), "no longer imported")

	layer := "layout/" + blobPath(filesOf(t, built, first)[0].Digest)
	w.Write(layer, strings.ToUpper(w.Read(layer)))
	assert.Contains(t, refused(t, events.Invalid, w.Run("image", "import", "layout", "damaged", "--json")), "does not match")
	assert.Empty(t, harness.JSON[events.Images](w.Run("image", "ls", "--json")).Imported)
}
