//go:build tools

package images

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestToolTheStorefrontExample(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	for name, dir := range map[string]string{"storefront": ".", "fix-test": "../fix-test"} {
		for path, content := range gittest.Read(t, filepath.Join(harness.Project(t), "examples", name)) {
			if !strings.HasPrefix(path, "storefront.git/") { // left by somebody who ran it
				w.Write(filepath.Join(dir, path), content)
			}
		}
	}
	r, digest := startRegistry(t, w), debian(t)
	settings := w.Read("triplane.yaml")
	require.Contains(t, settings, "default: debian:12")
	w.Configure(strings.Replace(settings, "default: debian:12", r.settings()+"\n  default: "+r.push(t, "debian:12", digest), 1))
	base := w.Sh(".", "./make-storefront.sh")
	run := func(code int) events.Status {
		return statusOf(w.Run("run", "job.yaml", "--json", "--input", "base_commit="+base).Exits(code))
	}

	assert.Empty(t, w.Run("validate", "contracts/repository_fix.yaml").Exits(0).Stderr)
	status := run(3)
	assert.Equal(t, "eu-west", status.Region)
	assert.Empty(t, w.Sh("storefront.git", "git branch --list 'triplane/*'"))
	w.Run("approve", status.ID, "--digest", status.EvidenceDigest).OK()
	w.Run("wait", status.ID).OK()

	const branch = "triplane/issue-4312"
	assert.Equal(t, base, w.Sh("storefront.git", "git rev-parse "+branch+"^"))
	assert.Equal(t, "price.sh", w.Sh("storefront.git", "git diff --name-only "+base+" "+branch))
	assert.Contains(t, w.Sh("storefront.git", "git log -1 "+branch), status.EvidenceDigest)
	w.Sh(".", "git clone -q -b "+branch+" storefront.git fixed; cd fixed; ./test.sh")

	e := w.Evidence(status.ID)
	assert.Equal(t, digest, e.Run.Attempts[0].ImageVersion)
	require.NotEmpty(t, e.Run.Blocked)
	assert.Equal(t, "answers.example.com", e.Run.Blocked[0].Host)
	assert.Equal(t, status.ID, run(0).ID, "the same commit and issue are the same job")
}
