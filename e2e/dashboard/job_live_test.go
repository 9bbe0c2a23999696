//go:build tools

package dashboard

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestToolALiveJob(t *testing.T) {
	t.Parallel()
	s := up(t, "")
	id := s.Submit(fmt.Sprintf(`
name: nightly-import
steps:
  - name: build
    run: |
      printf '\033[1;32mPASS\033[0m parser\n\033[31mFAIL\033[0m writer\n'
      %[1]s
      echo second half; echo a warning >&2
      %[1]s
  - {name: prices, wait_for: prices-ready}
  - name: import
    run: cat "$TRIPLANE_RESULTS/prices.json"; %[1]s
`, harness.Hold))
	b := s.signIn(t, s.token(t, "author", events.RoleSubmit), jobPage(id))

	b.awaitText(".log.stdout", "PASS parser\nFAIL writer")
	b.await(".log-live")
	b.awaitText(".time-span.execution[data-open]", "build")
	assert.Equal(t, []string{"PASS", "FAIL"}, b.texts(".log-text .fg"))
	assert.Equal(t, []string{"PASS"}, b.texts(".log-text .bold"))
	assert.Equal(t, 3, eval[int](b, "new Set("+shown(".log-text, .log-text .fg")+".map(e => getComputedStyle(e).color)).size"))
	assert.Empty(t, b.texts(".log.stderr"))

	s.Release()
	b.awaitText(".log.stdout", "FAIL writer\nsecond half")
	b.awaitText(".log.stderr", "a warning")
	b.look("job-live")
	s.Release()

	b.click(".job-banner button", "Signal prices-ready")
	b.write("dialog textarea", "{price")
	b.click("dialog button", "Send")
	b.awaitText("dialog [role=alert]", "The payload is not JSON")
	b.write("dialog textarea", `{"id":12345678901234567891}`)
	b.confirm("Send")
	b.awaitText(".log.stdout", `{"id":12345678901234567891}`)

	b.click("button", "Cancel job")
	b.confirm("Cancel the job")
	b.awaitText(".job-title", "cancelled")
	b.awaitText(".job-data", `"id": 12345678901234567891`)
	b.awaitText(".time-span.evidence", "receipt")
	b.awaitGone(".log-live")

	b.click(".time-span", "build")
	b.awaitText(".job-logs .log.stdout", "second half")
	b.look("job-logs")

	b.click("button", "Try again")
	b.confirm("Try again")
	b.awaitText(".job-title", "running")
	assert.NotContains(t, eval[string](b, "location.pathname"), id)
}

func TestToolAnOpenJobsCommands(t *testing.T) {
	t.Parallel()
	s := up(t, "")
	id := s.Submit("steps: [{name: work, open: true}]")
	start := func(key, script string) {
		_, err := s.operator.Start(t.Context(), id, key, events.Exec{Run: contract.Command{Shell: script}})
		require.NoError(t, err)
	}
	start("first", "echo to-out; echo to-err >&2; exit 3")
	b := s.signIn(t, s.token(t, "reader", events.RoleRead), jobPage(id)+"?tab=commands")
	b.click(".job-sent summary:has(.bad)", "exit 3")
	b.awaitText(".log.stdout", "to-out")
	b.awaitText(".log.stderr", "to-err")
	assert.Equal(t, []string{"to-out", "to-err"}, b.texts(".log-text"))

	start("second", "echo before; "+harness.Hold+"; echo after")
	b.click(".job-sent summary", "echo before")
	b.awaitText(".log-text", "before")
	b.look("job-commands")
	s.Release()
	b.awaitText(".log-text", "before\nafter")
	b.awaitGone(".log-live")

	for i := range 50 {
		start(strconv.Itoa(i), "true")
	}
	b.awaitText(".job-tools", "3 to 52 of 52")
	b.awaitText(".job-sent:first-child .number", "52")
	b.click("button", "Older")
	b.await(".job-sent:nth-child(2):last-child")
	assert.Equal(t, []string{"2", "1"}, b.texts(".job-sent .number"))
}

func TestToolALongLogIsShownAWindowAtATime(t *testing.T) {
	t.Parallel()
	const last = 300_000
	s := up(t, "")
	id := s.Submit(fmt.Sprintf("steps: [{name: count, run: 'seq %d; %s; seq 1000001 1100000; %[2]s'}]", last, harness.Hold))
	s.AwaitHold(1)
	tail := func(want string) {
		t.Helper()
		var got strings.Builder
		require.NoError(t, s.operator.Log(t.Context(), id, client.Log{Step: "count", Stream: "stdout", Last: int64(len(want))}, &got))
		assert.Equal(t, want, got.String())
	}
	b := s.signIn(t, s.token(t, "reader", events.RoleRead), jobPage(id)+"?tab=logs")
	// window waits for a line, and requires whole lines in order around it.
	window := func(line int) (from, to int) {
		t.Helper()
		b.until(fmt.Sprintf("/^%d$/m.test(document.querySelector('.stdout[aria-busy=false] .log-text')?.textContent)", line))
		lines := strings.Fields(b.texts(".stdout .log-text")[0])
		from, _ = strconv.Atoi(lines[0])
		for i, text := range lines {
			require.Equal(t, strconv.Itoa(from+i), text)
		}
		assert.Less(t, len(lines), 20_000)
		return from, from + len(lines) - 1
	}

	from, _ := window(last)
	tail("299999\n300000\n")
	b.click(".stdout button", "Earlier")
	_, to := window(from - 1)
	assert.Equal(t, from-1, to)
	b.click(".stdout button", "Start")
	_, to = window(1)
	b.click(".stdout button", "Later")
	from, _ = window(to + 1)
	assert.Equal(t, to+1, from)

	b.write(".stdout input", "23456"+enter)
	window(23456)
	b.press(enter)
	window(123456)
	assert.Equal(t, []string{"23456"}, b.texts(".log-text mark"))
	b.look("job-log-find")
	b.write(".stdout input", "nowhere"+enter)
	b.awaitText(".log-note", "No match.")

	// From here on the page draws between an answer's headers and its body, as it may on a slow line.
	eval[bool](b, `(direct => window.fetch = async (...call) => {
		const answer = await direct(...call);
		return new Response(answer.body.pipeThrough(new TransformStream({start: () => new Promise(go => setTimeout(go, 200))})), answer);
	})(fetch) && true`)
	b.click(".stdout button", "End")
	window(last)
	s.Release()
	b.awaitText(".log-text", "1100000")
	assert.Less(t, len(b.texts(".stdout .log-text")[0]), 200_000, "what scrolled out of the window is dropped")
	s.Release()
	s.Await(id, harness.Final)
	tail("1100000\n")
	b.awaitGone(".log-live")
	_, content := b.download(func() { b.click(".stdout button", "Download") })
	assert.Equal(t, last+100_000, strings.Count(content, "\n"))
}

func TestToolAJobsPageOutlivesItsLog(t *testing.T) {
	t.Parallel()
	s := up(t, "history: {expire_after: 1s}")
	id := s.Submit("steps: [{name: write, run: echo kept >file}]") // to follow it would be to race its expiry
	s.Eventually("the log has expired", func() bool {
		_, err := s.operator.Status(t.Context(), id)
		return err != nil
	})
	b := s.signIn(t, s.operator.Token, jobPage(id))
	b.awaitText(".notice", "drawn from its evidence")
	b.awaitText(".job-title", "succeeded")
	b.awaitText("ins", "kept")
	b.goToTab("Logs")
	b.awaitText(".job-logs", "can be downloaded with the evidence")
}
