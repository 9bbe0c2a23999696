package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestGitWorksInTheWorkspace(t *testing.T) {
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, w *harness.World) {
		commit := w.Repo("shop", shop)
		status := w.RunJob(`
source: {git: ./shop}
steps:
  - name: git
    run: git rev-parse HEAD && echo more >>price.sh && git status --short && git commit -qam more
`)
		requireSucceeded(t, status)
		evidence := w.Evidence(status.ID)
		assert.Equal(t, commit+"\n M price.sh\n", evidence.File("logs/git.stdout"))
		assert.Empty(t, evidence.File("logs/git.stderr"))
		assert.Contains(t, evidence.File("patch.diff"), "+more\n", "the job's own commit hides nothing")
	})
}

func TestThePatchGivesTheSameTree(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Repo("shop", harness.Files{
		"deleted": "gone\n", "renamed": "the same text\n", "mode.sh": "true\n", "image.bin": "\x00\x01", "crlf": "a\r\nb\r\n",
		"file-then-folder": "x\n", "link": gittest.Link + "deleted",
	})
	status := w.RunJob(`
source: {git: ./shop}
steps:
  - name: change
    run: |
      set -e
      echo new >'new "file" é'; : >empty; printf '\000\377' >new.bin; printf '\002' >>image.bin; printf 'c\r\nno end' >>crlf
      rm deleted file-then-folder; mkdir file-then-folder; mv renamed file-then-folder/moved
      ln -sf /etc/passwd link; ln -s mode.sh new-link; chmod +x mode.sh
      git add -A; git write-tree
checks:
  - {name: tree, run: git add -A && git write-tree}
`)
	requireSucceeded(t, status)
	evidence := w.Evidence(status.ID)
	applied := w.Sh("shop", "git apply "+evidence.Dir+"/patch.diff; git add -A; git write-tree") + "\n"
	assert.Equal(t, evidence.File("logs/change.stdout"), applied)
	assert.Equal(t, evidence.File("logs/tree.stdout"), applied)
}

func TestNobodysGitConfigShapesThePatch(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Repo("shop", shop)
	plain := w.Run("diff", w.RunJob(shopFix).ID).OK()
	assert.Contains(t, plain, "--- a/price.sh\n+++ b/price.sh\n")

	w = harness.New(t)
	w.Repo("shop", shop)
	tool := w.Write("tool", gittest.Exec+"#!/bin/sh\ntouch "+w.Path("ran")+"\n")
	w.Write("attributes", "* diff=tool\n")
	settings := "diff.external=" + tool + " diff.tool.textconv=" + tool + " diff.noprefix=true color.ui=always core.attributesFile=" + w.Path("attributes")
	configure := func(scope string) string {
		return "for s in " + settings + `; do git config ` + scope + ` "${s%%=*}" "${s#*=}"; done`
	}
	w.Sh("shop", configure("--global")+"; "+configure("--local"))
	w.Setenv("GIT_EXTERNAL_DIFF", tool)

	id := w.RunJob(strings.Replace(shopFix, "echo fixed", configure("--local"), 1)).ID
	assert.Equal(t, plain, w.Run("diff", id).OK())
	w.Sh("shop", "triplane apply "+id)
	assert.NoFileExists(t, w.Path("ran"))

	w.Sh("shop", "git diff")
	assert.FileExists(t, w.Path("ran"), "the user's own git does run the tool")
}

func TestSubmodulesAndLFSAreRefusedBeforeTheJobStarts(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Repo("library", shop)
	w.Repo("submodule", shop)
	w.Sh("submodule", "git -c protocol.file.allow=always submodule -q add ../library; git commit -qm library")
	w.Repo("LFS", harness.Files{
		".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n",
		"model.bin":      "version https://git-lfs.github.com/spec/v1\noid " + events.BlobOf([]byte("weights")).Digest + "\nsize 7\n",
	})
	for kind, path := range map[string]string{"submodule": "library", "LFS": "model.bin"} {
		w.Write("job.yaml", "steps: [{run: 'true'}]\nsource: {git: ./"+kind+"}")
		assert.Regexp(t, "job.yaml:2: source: .*"+path, w.Run("run", "job.yaml").Exits(2).Stderr)
	}
	assert.Empty(t, harness.JSON[[]events.Status](w.Run("list", "--json")))
}

func TestAPatchOverTheLimitKeepsTheOtherEvidence(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	status := w.RunJob(`
steps: [{name: write, run: seq 5000 >large; echo kept >report; echo written}]
artifacts: [report]
agent_compute_contract: {execution_plane: {limits: {diff_size: 1KiB}}}
`)
	requireEnded(t, status, events.Failed, "diff_too_large")
	assert.Contains(t, status.Message, "diff_size")
	evidence := w.Evidence(status.ID)
	assert.Nil(t, evidence.Run.Diff)
	assert.Equal(t, "written\n", evidence.File("logs/write.stdout"))
	assert.Equal(t, "kept\n", evidence.File("artifacts/report"))
}

func TestAStepThatChangesWhatSetupChangedFails(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Repo("shop", shop)
	const prepared = "source: {git: ./shop}\nsetup: [{run: mkdir build; echo 1 >build/cache; echo 1 >lockfile}]\n"

	ignored := w.RunJob(prepared + "steps: [{run: echo 2 >>build/cache}]")
	requireSucceeded(t, ignored)
	assert.Empty(t, w.Run("diff", ignored.ID).OK())

	conflict := w.RunJob(prepared + "steps: [{run: echo 2 >>lockfile}]")
	requireEnded(t, conflict, events.Failed, "setup_conflict")
	assert.Contains(t, conflict.Message, "lockfile")
}
