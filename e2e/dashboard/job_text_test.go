//go:build tools

package dashboard

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// marked is markup that names the field which it is put in. It suits a file's name too.
func marked(field string) string { return "<img src=x onerror=alert(1) id=" + field + ">" }

func TestToolWhatAJobWroteStaysText(t *testing.T) {
	t.Parallel()
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, marked("reply")) }))
	t.Cleanup(receiver.Close)
	s := up(t, fmt.Sprintf(`
gateway: {hosts: {api.test: 127.0.0.1}}
actions: {ask: {http: {url: %q, body: inputs}}}
`, receiver.URL))
	port := receiver.URL[strings.LastIndex(receiver.URL, ":")+1:]
	job := strings.NewReplacer("«", "<img src=x onerror=alert(1) id=", "»", ">", "PORT", port).Replace(`
name: «name»
labels: {label: «label»}
input: {value: «input»}
env: {VALUE: «env»}
identifiers: {model: «model»}
agent_compute_contract:
  owner: «owner»
  control_plane: {actions: [ask]}
  execution_plane: {network: {allow: [{host: api.test, ports: [PORT], paths: [/ok]}]}}
  evidence_plane: {scope: {exclude: ["*id=outside*"]}}
steps:
  - {action: ask}
  - {name: work, open: true}
  - name: write
    run: |
      : '«command»'
      printf '%s\n\033]8;;javascript:alert(1)\007link\033]8;;\007 \033[8mconcealed\033[0m\roverwritten\033[2K\033[1A\b\342\200\256\n' '«stdout»'
      echo '«stderr»' >&2
      printf '%s\n\342\200\256 turned\n' '«line»' >'«file»'
      touch '«outside»' "$(printf 'two\nlines')"
      ln -s '«target»' link
      mkdir out; echo '<script>alert(1)</script>' >'out/«artifact».html'
      echo '«risk»' >"$TRIPLANE_RISKS"
      echo '{"«key»": "«output»", "n": 1, "n": 2}' >"$TRIPLANE_OUTPUT"
      curl -s 'http://api.test:PORT/<b>path'
      true
  - {approval: «why»}
checks: [{name: unit, run: ": '«check»'"}]
artifacts: [out]
`)
	id := s.Submit(job)
	_, err := s.operator.Exec(t.Context(), id, "key", events.Exec{Run: contract.Command{Args: []string{"printf", marked("%s"), "printed"}}}, client.Streams{})
	require.NoError(t, err)
	_, err = s.operator.Close(t.Context(), id)
	require.NoError(t, err)
	status := s.Await(id, events.Status.Settled)
	require.Equal(t, events.ForApproval, status.WaitingFor, status.Message)

	b := s.signIn(t, s.token(t, "reviewer", events.RoleReview), jobPage(id))
	b.resize(1280, 2400)
	shows := func(selector string, fields ...string) {
		t.Helper()
		for _, field := range fields {
			b.awaitText(selector, marked(field))
		}
		assert.Empty(t, eval[[]string](b, `[...document.querySelectorAll(':is(main, dialog) :is(img, script, iframe, [onerror], a:not([href^="/ui/"]))')].map(e => e.outerHTML)`))
		assert.NotRegexp(t, "[\x00-\x08\x0b-\x1f\u202e]", eval[string](b, "document.body.textContent"))
	}
	shows("main", "name", "label", "why", "file", "line", "target", "artifact", "risk", "key", "output", "reply")
	b.awaitText(".job-data", "\"n\": 1,\n  \"n\": 2")
	assert.Contains(t, eval[string](b, "document.title"), marked("name"))
	b.click("button", "Approve")
	shows("dialog", "why")
	b.confirm("Back")
	name, content := b.download(func() { b.click(".job-list button", marked("artifact")) })
	assert.Equal(t, "<script>alert(1)</script>\n", content)
	assert.True(t, strings.HasSuffix(name, ".html"), name)

	b.goToTab("Changes")
	shows(".diff", "file", "line", "target")
	shows(".notice", "outside")
	assert.Equal(t, []string{marked("outside")}, b.texts(".diff-file:first-child:has(.badge.bad) .diff-path"))
	assert.Equal(t, []string{"out of scope"}, b.texts(".diff-file .badge"))
	b.awaitText(".diff-path", "two‹U+000A›lines")
	b.awaitText("ins", "‹U+202E› turned")
	b.look("job-markup-changes")

	b.goToTab("Logs")
	shows(".job-logs", "command", "stdout", "stderr")
	assert.Equal(t, marked("stdout")+"\nlink concealed\noverwritten‹U+0008›‹U+202E›", strings.Join(strings.SplitN(b.texts(".stdout .log-text")[0], "\n", 4)[:3], "\n"))
	b.goToTab("Commands")
	b.click(".job-sent summary", "printf")
	shows(".job-sent", "%s", "printed")
	b.goToTab("Network")
	b.awaitText("tbody", "path")
	assert.Empty(t, b.texts("tbody b"))
	b.goToTab("Contract")
	shows(".facts", "owner", "input", "env", "model", "check")
	b.goToTab("Evidence")
	shows(".job-list", "artifact")

	b.goToTab("Overview")
	b.click("button", "Approve")
	b.write("dialog textarea", marked("comment"))
	b.confirm("Approve")
	shows(".job-banner", "outside")
	shows(".job-list", "comment")
	b.look("job-markup")
}

func TestToolEachKindOfChangeIsShownUnderItsFile(t *testing.T) {
	t.Parallel()
	s := up(t, "")
	s.Repo("repo", harness.Files{
		"a-typed": "plain\n", "b-deleted": "bye\n", "c-old": price, "d-script": "run\n", "e-image": "\x00old", "f-crlf": "a\r\nb\r\n", "g-last": "-- a\n",
	})
	job := s.RunJob(`
source: {git: repo}
steps:
  - run: |
      ln -sf elsewhere a-typed; rm b-deleted; mv c-old c-new; chmod +x d-script
      printf '\0new' >e-image; printf 'a\r\nc\r\n' >f-crlf; printf 'diff --git a/x b/x\n@@ -1 +1 @@' >g-last
      seq 1000 >h-long; head -c 3000 /dev/zero | tr '\0' x >i-wide
      mkdir many; for i in $(seq 120); do echo "file $i" >many/$i; done
`)
	b := s.signIn(t, s.token(t, "reader", events.RoleRead), jobPage(job.ID)+"?tab=changes")
	b.await(".diff-lines")
	b.look("job-changes")
	only := func(path, awaited string) []string {
		t.Helper()
		b.write(".job-tools input", path)
		b.awaitText(".diff-file:only-child .diff-body", awaited)
		return eval[[]string](b, shown(".diff-line:not(.hunk)")+".map(e => e.classList[1] + ' ' + e.textContent)")
	}
	const noEnd = "note No newline at end of file"
	assert.Equal(t, []string{"del plain", "note It is a symbolic link.", "add elsewhere", noEnd}, only("a-typed", "elsewhere"))
	assert.Equal(t, []string{"del bye"}, only("b-deleted", "bye"))
	assert.Empty(t, only("c-old", "No line changes."))
	assert.Equal(t, []string{"c-old → c-new"}, b.texts(".diff-path"))
	assert.Equal(t, []string{"note It becomes an executable file."}, only("d-script", "executable"))
	assert.Equal(t, []string{"note The content is binary, and is not shown."}, only("e-image", "binary"))
	assert.Equal(t, []string{"same a", "del b", "add c"}, only("f-crlf", "c"))
	assert.Equal(t, 3, eval[int](b, "document.querySelectorAll('.diff-return').length"))
	assert.Equal(t, []string{"del -- a", "add diff --git a/x b/x", "add @@ -1 +1 @@", noEnd}, only("g-last", "diff --git"))
	assert.Len(t, only("h-long", "399"), 399)
	b.click("button", "Show more lines")
	b.awaitText(".diff-line:has([data-number='1000'])", "1000")
	only("i-wide", "1,000 more characters")
	b.click("ins button", "")
	assert.Equal(t, []string{strings.Repeat("x", 3000)}, b.texts("ins"))
	assert.Equal(t, []string{"add file 120"}, only("many/120", "file"))

	b.write(".job-tools input", "many")
	b.click("button", "Show more (70 left)")
	b.click("button", "Show more (20 left)")
	assert.Len(t, b.texts(".diff-path"), 120)

	// The log's colours, wherever a chunk ends.
	const log = "\x1b[1;31mé\x1b[22;38;5;46mb\x1b[48;2;1;2;3;39mc\x1b[0;94;38:2::9:8:7md\x1b[m\x1b(B\r\n\x1b]0;title\x1b\\e\x1b[?25l\x1bc"
	text, err := json.Marshal([]byte(log))
	require.NoError(t, err)
	assert.Equal(t, []string{`é{"bold":true,"fg":"#f2777a"} b{"fg":"rgb(0 255 0)"} c{"bg":"rgb(1 2 3)"} d{"fg":"rgb(9 8 7)"} ` + "\n{} e{} \x1b{} c{}"},
		eval[[]string](b, `import('/ui/pages/job/ansi.js').then(({Reader}) => {
			const bytes = Uint8Array.from(atob(`+string(text)+`), c => c.charCodeAt(0));
			return [...new Set(bytes.keys().map(cut => {
				const reader = new Reader();
				return [...reader.read(bytes.subarray(0, cut), true), ...reader.read(bytes.subarray(cut), false)]
					.flatMap(({text, look}) => [...text].map(c => c + JSON.stringify(look, (_, value) => value || undefined))).join(' ');
			}))];
		})`))
}
