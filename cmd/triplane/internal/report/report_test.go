package report

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
	"github.com/triplane-run/triplane/pkg/summary"
)

// sealed returns a bundle of the files, and a summary that names them and some changed paths.
func sealed(files map[string]string, changed ...string) (*summary.Summary, fstest.MapFS) {
	s, bundle := &summary.Summary{Evidence: &summary.Evidence{}, Diff: &summary.Changes{}}, fstest.MapFS{}
	for name, content := range files {
		bundle[name] = &fstest.MapFile{Data: []byte(content)}
		s.Evidence.Files = append(s.Evidence.Files, summary.SealedFile{Name: name, Digest: events.BlobOf([]byte(content)).Digest})
	}
	for _, path := range changed {
		s.Diff.Changes = append(s.Diff.Changes, summary.ChangedFile{Change: events.Change{Path: path}})
	}
	return s, bundle
}

func section(path, lines string) string {
	return fmt.Sprintf("diff --git a/%s b/%[1]s\nindex 1..2\n--- a/%[1]s\n+++ b/%[1]s\n@@ -1 +1 @@\n%s", path, lines)
}

func TestEachFileGetsItsOwnLines(t *testing.T) {
	patch := section("link", "-text\n") + section("link", "+target\n\\ No newline at end of file\n") +
		"diff --git a/logo b/logo\nGIT binary patch\nliteral 1\nIcmZPo000310RR91\n\n" +
		section("notes", "--- a/x\n+++ b/x\n+diff --git a/x b/x\n index\n")
	files, err := readPatch(sealed(map[string]string{receipt.PatchFile: patch}, "link", "logo", "notes"))
	require.NoError(t, err)
	hunk := patchLine{"hunk", "@@ -1 +1 @@"}
	assert.Equal(t, []patchLine{hunk, {"remove", "-text"}, hunk, {"add", "+target"}, {"note", `\ No newline at end of file`}}, files[0].Lines)
	assert.Equal(t, []patchLine{{"note", "GIT binary patch"}}, files[1].Lines)
	assert.Equal(t, []patchLine{hunk, {"remove", "--- a/x"}, {"add", "+++ b/x"}, {"add", "+diff --git a/x b/x"}, {"same", " index"}}, files[2].Lines)
}

func TestFillerPushesNoChangeOutOfTheReport(t *testing.T) {
	var patch strings.Builder
	var paths []string
	for i := range 40 {
		paths = append(paths, fmt.Sprint("filler", i))
		patch.WriteString(section(paths[i], strings.Repeat("+"+strings.Repeat("x", 999)+"\n", 300)))
	}
	patch.WriteString(section("last", "+the change\n"))
	page, err := HTML(sealed(map[string]string{
		receipt.PatchFile: patch.String(), "logs/agent.stdout": "the start" + strings.Repeat("\n", 2*logRoom) + "\x1b[31mthe end\x1b[0m\r\n",
	}, append(paths, "last")...))
	require.NoError(t, err)
	assert.Less(t, len(page), patchRoom+logsRoom)
	for text, times := range map[string]int{"the change": 1, "more lines. See patch.diff": 40, "the start": 0, "\nthe end\n": 1, "Not shown: the first 32.0KiB": 1} {
		assert.Equal(t, times, strings.Count(string(page), text), text)
	}
}

func TestAJobsOwnEventsCrowdOutNoCommand(t *testing.T) {
	page, err := HTML(sealed(map[string]string{receipt.TraceFile: strings.Repeat(`{"step": "agent", "self_reported": true, "event": {"tool": "<b>"}}`+"\n", traceRows+2) +
		`{"sent": {"number": 1, "by": "ada", "exec": {"run": "make test"}, "state": "failed", "end": {"exit_code": 2}}}`}))
	require.NoError(t, err)
	for _, text := range []string{"1000 events that the job reported", "&lt;b&gt;", "2 more lines of trace.jsonl", "failed, exit 2", "make test", "by ada"} {
		assert.Contains(t, string(page), text)
	}
}

func TestWhatWasNotSealedIsNotShown(t *testing.T) {
	s, bundle := sealed(map[string]string{receipt.PatchFile: section("a", "+true\n"), "logs/a.stdout": "true", "logs/../../b": "forged"}, "a")
	bundle[receipt.PatchFile].Data, bundle["logs/a.stdout"].Data = []byte(section("a", "+forged\n")), []byte("forged")
	page, err := HTML(s, bundle)
	require.NoError(t, err)
	assert.NotContains(t, string(page), "forged")
}

func TestUnseenCharactersAreSpeltOut(t *testing.T) {
	assert.Equal(t, "‹U+001B›‹U+000D›‹U+009B›‹U+202E›‹U+2066›‹U+200B›‹U+2028›‹U+E0041›\ufffd\tمرحبا\n",
		visible("\x1b\r\u009b\u202e\u2066\u200b\u2028\U000e0041\xff\tمرحبا\n"))
}
