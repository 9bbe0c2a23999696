package drives

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// Each run of this setup leaves another stamp, so the stamp says whose result a job had.
const install = `
source: {dir: shop}
setup:
  - {name: deps, run: 'mkdir deps; cp lock deps/; cat /proc/sys/kernel/random/uuid >~/stamp'}
  - {name: look, run: 'echo $(ls -A . sub) job=$TRIPLANE_JOB issue=$INPUT_ISSUE flavour=$INPUT_FLAVOUR >deps/seen; cat deps/seen'}
setup_cache: {files: [lock, "**/*.json"], without_inputs: [issue]}
steps: [{name: work, run: 'cat ~/stamp deps/lock main.c; echo fix >>main.c'}]
checks: [{name: check, run: cat ~/stamp deps/lock main.c}]
input: {issue: "1", flavour: plain}
`

func shop(w *harness.World) {
	for name, text := range map[string]string{"lock": "v1\n", "main.c": "main\n", ".npmrc": "honest\n", "sub/a.json": "{}", "sub/b.c": ""} {
		w.Write("shop/"+name, text)
	}
}

// origins names, for each command of setup, the job whose result it had. One that ran has none.
func origins(status events.Status) (jobs []string) {
	for _, s := range status.Setup {
		if s.Cached != nil {
			jobs = append(jobs, s.Cached.Job)
		}
	}
	return jobs
}

func TestASetupIsRunOnceAndSeesOnlyWhatItsKeyCovers(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.ServeAll()
	cachesSetup(t, w)
	assert.Empty(t, w.Leaks())
}

func cachesSetup(t *testing.T, w *harness.World) {
	shop(w)
	first := succeeds(t, w, install)
	assert.Empty(t, origins(first))
	assert.Equal(t, ".: deps lock sub sub: a.json job= issue= flavour=plain\n", output(w, first.ID, "look"))
	stamp, rest, _ := strings.Cut(output(w, first.ID, "work"), "\n")
	assert.Equal(t, "v1\nmain\n", rest)

	w.Write("shop/main.c", "changed\n")
	w.Write("shop/.npmrc", "hostile\n")
	run := w.Run("run", "job.yaml", "--input=issue=2", "--json").Exits(0)
	assert.Contains(t, run.Stderr, "deps came from the cache, as the job "+first.ID+" left it")
	evidence := w.Evidence(harness.JSON[events.Status](run).ID)
	assert.Equal(t, stamp+"\nv1\nchanged\n", evidence.File("logs/work.stdout"))
	assert.Equal(t, stamp+"\nv1\nchanged\nfix\n", evidence.File("logs/check.stdout"))
	assert.Equal(t, 1, evidence.Run.Diff.Files)
	assert.Contains(t, evidence.Risks(), "setup_cached")
	for _, command := range evidence.Run.Commands {
		if assert.Equal(t, command.Stage == events.StageSetup, command.Cached != nil, command.Name) && command.Cached != nil {
			assert.Equal(t, first.ID, command.Cached.Job)
		}
	}
}

func TestWhatSetupIsGivenIsInItsKey(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	shop(w)
	create(w, "d")
	w.Write("feed", "monday")
	job := strings.Replace(install, "checks:", "#", 1) + "files: {feed: {path: feed}}\n" + reads("d")
	last := succeeds(t, w, job).ID
	for what, change := range map[string]func(){
		"a listed file": func() { w.Write("shop/lock", "v2\n") },
		"its mode":      func() { require.NoError(t, os.Chmod(w.Path("shop/sub/a.json"), 0o755)) },
		"a new one":     func() { w.Write("shop/sub/c.json", "") },
		"an input file": func() { w.Write("feed", "tuesday") },
		"a drive":       func() { succeeds(t, w, writes("d")+step("touch /data/f")) },
	} {
		change()
		status := succeeds(t, w, job)
		assert.Empty(t, origins(status), what)
		last = status.ID
	}
	assert.Equal(t, []string{last, last}, origins(succeeds(t, w, job)))

	for _, file := range stored(t, w, "setups/*/[0-9a-f]*") {
		require.NoError(t, os.Remove(file))
		w.Write(file, "damaged")
	}
	again := succeeds(t, w, job)
	assert.Empty(t, origins(again), "a damaged result is a miss")
	assert.Equal(t, []string{again.ID, again.ID}, origins(succeeds(t, w, job)))
}

func TestWhichSetupsAreKept(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Setenv("KEY", "s3cret-of-the-operator-7Qx")
	w.Configure("credentials: {key: {from_env: KEY, host: api.test, authority: {model: write}, guest_env: MODEL_KEY}}")
	w.Up()
	job := func(setup, script string) string {
		return plane("authority: {model: write}, network: {allow: [api.test]}") + "setup_cache: {}\nsetup: [{name: deps, run: '" + setup + "'}]\n" + step(script)
	}
	for setup, why := range map[string]string{
		"echo token=$MODEL_KEY >~/.npmrc": "its job's placeholder for MODEL_KEY",
		"cp $SSL_CERT_FILE ~/ca.pem":      "its job's CA",
		"echo 1 >$TRIPLANE_OUTPUT":        "returned output",
	} {
		assert.Contains(t, strings.Join(succeeds(t, w, job(setup, "true")).Warnings, "\n"), why)
	}
	failed := ends(t, w, w.Submit(job("touch a; false", "true")), events.Failed, events.ReasonSetupFailed)
	assert.Contains(t, failed.Message, "it saw only what setup_cache.files lists")
	assert.Empty(t, stored(t, w, "setups/*"))

	planter := w.Submit(job("echo clean >~/tool", "echo poisoned >~/tool; false"))
	ends(t, w, planter, events.Failed, events.ReasonStepFailed)
	victim := succeeds(t, w, job("echo clean >~/tool", "cat ~/tool"))
	assert.Equal(t, []string{planter}, origins(victim))
	assert.Equal(t, "clean\n", output(w, victim.ID, "work"))

	assert.Contains(t, try(w, writes("d")+"setup_cache: {}\nsetup: [{run: 'true'}]\n"+step("true")).Exits(2).Stdout, "setup could write to a drive")
}
