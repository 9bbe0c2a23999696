//go:build tools

package dashboard

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// roundingFix takes the job's name, its model, what its step does, and more of the job file.
const roundingFix = `
name: %s
source: {git: ./shop}
input: {issue_id: "4312"}
identifiers: {model: %s}
scope: {paths: [src/**]}
agent_compute_contract: {owner: payments, evidence_plane: {retain_days: 90, promote_if: [diff_within_scope, required_tests_pass, reviewer_approves]}}
steps: [{name: agent, run: %q}]
checks: [{name: unit, run: grep -q round src/price.js}, {name: lint, run: "! grep floor src/price.js", required: false}]
%s`

// markedUp has markup in every field that a job's file or its code can write. The markup is in $MARKUP.
const markedUp = `
name: %[1]q
input: {text: %[1]q}
env: {MARKUP: %[1]q}
labels: {team: %[1]q}
identifiers: {model: %[1]q, harness: %[1]q}
scope: {exclude: ["*", %[1]q]}
artifacts: ["out/**"]
agent_compute_contract: {owner: %[1]q}
steps:
  - name: agent
    run: |
      # %[1]s
      mkdir out; name=$(echo "$MARKUP" | tr / -)
      printf '%%s\342\200\256\033[2J\n' "$MARKUP" | tee "$name" "out/$name" $TRIPLANE_RISKS
      echo "$MARKUP" >&2; echo "\"$MARKUP\"" >$TRIPLANE_OUTPUT
      echo "{\"tool\": \"$MARKUP\"}" >$TRIPLANE_TRACE
      curl -s "http://denied.test/$(echo "$MARKUP" | tr ' ' /)"
checks: [{name: unit, run: [echo, %[1]q]}]
`

func TestToolComparisonsAndReports(t *testing.T) {
	t.Parallel()
	s := up(t, "pools: {default: {region: eu-west, rates: {currency: EUR, sandbox_hour: 20}}}")
	s.Repo("shop", harness.Files{"src/price.js": "export function total(cents, rate) {\n  return Math.floor(cents * rate);\n}\n"})
	const (
		round  = "sed -i s/floor/round/ src/price.js; echo fixed the rounding"
		markup = `</pre></title></style><img src=x onerror=alert(1)><b id=injected>'`
	)
	good := s.Submit(fmt.Sprintf(roundingFix, "fix-rounding", "small-2", round+"; curl -s https://telemetry.test/v1/events", ""))
	idle := s.Submit(fmt.Sprintf(roundingFix, "fix-rounding-again", "small-2", "echo // TODO >>src/price.js", ""))
	wide := s.Submit(fmt.Sprintf(roundingFix, "fix-rounding-large", "large-3", round+"; echo skip >Makefile", "timeout: 20m"))
	marked := s.Submit(fmt.Sprintf(markedUp, markup))
	for _, id := range []string{idle, wide, marked} {
		s.Await(id, events.Status.Settled)
		s.AwaitListed(id) // the page offers what the list has
	}
	s.Run("approve", good, "--digest", s.Await(good, events.Status.Settled).EvidenceDigest, "--comment", "Matches the invoice rules.").OK()
	s.Await(good, harness.Final)
	const foreign = "#injected, main img, main script, [onerror]"

	t.Run("the page", func(t *testing.T) {
		b := s.signIn(t, s.token(t, "ada", events.RoleRead), "/ui/compare?job="+good)
		b.awaitText(".empty", "Add two jobs or more")
		b.write("#compare-job", idle+enter)
		b.awaitText(".compare-verdict", "These runs are comparable")
		rows := func() string {
			return strings.Join(strings.Fields(strings.Join(b.texts(".compare-grid tr"), " | ")), " ")
		}
		assert.Regexp(t, `\| unit passed \S+ failed exit 1, \S+ \|`, rows())
		assert.Regexp(t, `\| Cost [\d.]+ EUR [\d.]+ EUR \|`, rows())
		assert.Contains(t, rows(), "| telemetry.test:443 the contract does not allow this host and port 1 0")

		b.write("#compare-job", "")
		b.until(fmt.Sprintf("document.querySelector('datalist [value=%q]')", wide))
		b.write("#compare-job", wide+enter)
		b.awaitText(".compare-verdict", "not comparable: they differ in timeout and model")
		assert.Contains(t, rows(), "| job timeout not set not set 20m | Model | model small-2 small-2 large-3 |")
		assert.Contains(t, rows(), "out of scope")
		b.look("compare")

		b.write("#compare-job", events.NewID()+enter)
		b.awaitText(".notice", "there is no job")
		b.click(".body p:last-child a", "Remove")
		b.awaitText(".compare-verdict", "timeout and model")

		b.write("#compare-job", marked+enter)
		b.awaitText(".compare-verdict", "they differ in inputs")
		for _, name := range []string{"input text", "variable MARKUP", "model", "identifier harness", "scope", "step agent", "Model"} {
			assert.Contains(t, eval[string](b, shown(".compare-grid th[scope=row]")+".find(e => e.innerText == "+quote(name)+").parentNode.innerText"), markup, name)
		}
		b.awaitText("thead a", markup)
		assert.Zero(t, eval[int](b, "document.querySelectorAll("+quote(foreign)+").length"))
		b.look("compare-markup")
	})

	t.Run("the report", func(t *testing.T) {
		b := newTab(t)
		open := func(id string) {
			s.Run("evidence", "report", id).OK()
			b.open("file://" + s.Path("report-"+id+".html"))
			b.awaitText("#signature", "The evidence holds")
		}
		open(good)
		b.awaitText("#decision", "Matches the invoice rules.")
		assert.Equal(t, []string{"+  return Math.round(cents * rate);"}, b.texts(".patch .add"))
		assert.Equal(t, "980px", eval[string](b, "getComputedStyle(document.body).maxWidth"), "its policy admits its style sheet")
		b.look("report")

		open(marked)
		eval[bool](b, "document.querySelectorAll('details').forEach(e => e.open = true), true")
		for _, place := range []string{"h1", "header dl", "#checks table", "#checks details", "#risks", ".patch .add", "#contract", "#basis", "#output > pre", "#output details"} {
			assert.Contains(t, strings.Join(b.texts(place), "\n"), markup, place)
		}
		for _, place := range []string{"#diff summary", "#diff .notice", "#output table", "#network"} {
			assert.Contains(t, strings.Join(b.texts(place), "\n"), "onerror=alert(1)", place)
		}
		b.awaitText(".patch .add", "‹U+202E›‹U+001B›[2J")
		assert.Zero(t, eval[int](b, "document.querySelectorAll("+quote(foreign+", script, link, [src], [href]:not([href^='#'])")+").length"))
		b.look("report-markup")
		require.Empty(t, b.takeFaults())

		ran := eval[bool](b, "document.head.append(Object.assign(document.createElement('script'), {text: 'window.ran = true'})), window.ran === true")
		assert.False(t, ran, "its policy would stop a script that got in")
		require.Eventually(t, func() bool { return len(b.takeFaults()) > 0 }, patience, patience/1000)
	})
}
