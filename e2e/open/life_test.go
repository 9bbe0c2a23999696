package open

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/e2e/network/upstream"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

const reviewedFix = `
source: {git: ./shop}
setup: [{name: deps, run: 'echo installing; echo 1 >/tmp/deps'}]
checks: [{name: unit, run: 'grep -qx 42 price'}]
promote: {action: shop-branch}
agent_compute_contract: {evidence_plane: {promote_if: [required_tests_pass, reviewer_approves]}}
`

// It starts no server, so each command finds the one in the background, or starts the next.
func TestAFixFromOpenToPromotion(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Repo("shop", harness.Files{"price": "41\n"})
	w.Sh(".", "git clone -q --bare shop shop.git")
	w.Configure("actions: {shop-branch: {git: {url: " + w.Path("shop.git") + ", branch: fix}}}")
	b := open(w, w.Write("job.yaml", reviewedFix))

	assert.Equal(t, "41\n1\n", b.sh("cat price /tmp/deps").OK())
	b.sh("grep -qx 42 price").Exits(1)
	w.Run("sandbox", "cp", w.Write("price", "42\n"), b.id+":").OK()
	b.do("stop").OK()
	assert.Equal(t, events.ForCommand, b.status().WaitingFor)
	assert.Empty(t, b.holds())
	b.awaitListed()
	assert.Regexp(t, b.id+` +- +stopped +3 `, w.Run("sandbox", "ls").OK())
	w.Eventually("the server has no reason to stay", func() bool { return len(w.Background()) == 0 })
	assert.Equal(t, "42\n", b.do("exec", "--", "cat", "price").OK())

	assert.Contains(t, b.do("close").Exits(3).Stdout, "triplane approve "+b.id)
	assert.Contains(t, b.sh("true").Exits(2).Stderr, "closed")
	assert.Contains(t, b.do("rm").Exits(2).Stderr, "is not open")
	b.awaitListed()
	assert.NotContains(t, w.Run("sandbox", "ls").OK(), b.id)
	w.Run("approve", b.id, "--json").OK()
	w.Run("wait", b.id).OK()
	assert.Equal(t, "42", w.Sh("shop.git", "git show fix:price"))

	e := w.Evidence(b.id)
	assert.Contains(t, e.File(receipt.PatchFile), "-41\n+42\n")
	commands := sent(e)
	require.Len(t, commands, 4)
	assert.Equal(t, []string{"sh", "-c", "grep -qx 42 price"}, commands[1].Exec.Run.Argv())
	assert.Equal(t, 1, *commands[1].End.ExitCode)
	assert.Equal(t, events.BlobOf([]byte("42\n")), commands[2].Write.Content)
	assert.Equal(t, "41\n1\n", e.File("commands/1.stdout"))
	assert.Equal(t, "41\n1\n", b.do("output", "1").OK(), "the output outlives the job")
	logs := w.Run("logs", b.id)
	assert.Equal(t, "installing\n41\n1\n42\n", logs.OK())
	assert.Contains(t, logs.Stderr, "» command 2, failed: sh -c 'grep -qx 42 price'")
	assert.Empty(t, w.Leaks())
}

func TestOpening(t *testing.T) {
	t.Parallel()
	w := up(t)

	failed := w.Run("sandbox", "open", "--setup", "echo broken; exit 9").Exits(1)
	assert.Regexp(t, "(?s)broken\n.*setup_failed", failed.Stderr)
	batch := w.Write("batch.yaml", "steps: [{run: 'true'}]")
	for says, args := range map[string][]string{
		"none of the job's steps is open": {batch},
		"stands in for a job file":        {batch, "--dir", "."},
		"--key is empty":                  {"--key", ""},
		"--idle-timeout":                  {"--idle-timeout", "soon"},
		"keeps no filesystem":             {w.Write("bare.yaml", "agent_compute_contract: {}"), "--key", "k"},
	} {
		assert.Contains(t, w.Run(append([]string{"sandbox", "open"}, args...)...).Exits(2).Stderr, says)
	}
	box{w, w.RunJob("steps: [{run: 'true'}]").ID}.sh("true").Exits(2)
	assert.Contains(t, box{w, "nobody"}.sh("true").Exits(2).Stderr, `there is no job or sandbox "nobody"`)

	early := open(w, "--no-wait", "--setup", harness.Hold+"; echo set up >/tmp/done", "--check", "test -f absent")
	waiting := w.Launch(early.command("exec", "--", "cat", "/tmp/done"))
	w.Eventually("the command waits for setup", func() bool { return len(early.commands()) == 1 })
	w.Release()
	assert.Equal(t, "set up\n", waiting.Wait().OK())
	assert.Equal(t, events.ReasonCheckFailed, harness.JSON[events.Status](early.do("close", "--json").Exits(1)).Reason)

	attended := w.Start("run", w.Write("open.yaml", "steps: [{open: true}]"))
	attended.Await("is open: triplane sandbox exec")
	joined := box{w, strings.Fields(attended.Stderr())[1]}
	joined.sh("echo joined").OK()
	joined.do("close").OK()
	assert.Equal(t, "joined\n", attended.Wait().OK())

	unwanted := open(w)
	running := w.Launch(unwanted.command("exec", script("echo ready; exec sleep 800")...))
	running.Await("ready")
	unwanted.do("rm").OK()
	assert.Equal(t, events.Cancelled, unwanted.status().State)
	running.Wait().Exits(125)
	assert.Equal(t, "ready\n", unwanted.do("output", "1").Stdout)
	assert.Empty(t, w.Leaks())
}

func TestAKeyNamesASandbox(t *testing.T) {
	t.Parallel()
	w := up(t)
	first, named := open(w, "--key", "alice"), box{w, "alice"}
	assert.Equal(t, first.id, open(w, "--key", "alice").id)
	named.sh("echo kept >/tmp/note").OK()
	named.do("stop").OK()
	first.awaitListed()
	assert.Regexp(t, `alice +`+first.id+` +- +stopped +1 +snap-`, w.Run("sandbox", "ls").OK())
	named.do("close").OK()
	assert.Contains(t, named.sh("true").Exits(2).Stderr, "no job has the sandbox alice open")

	second := open(w, "--key", "alice")
	assert.Equal(t, "kept\n", named.sh("cat /tmp/note").OK())
	named.do("rm").OK()
	assert.Equal(t, events.Cancelled, second.status().State)
	first.awaitListed()
	second.awaitListed()
	assert.JSONEq(t, "[]", w.Run("sandbox", "ls", "--json").OK())
	open(w, "--key", "alice").sh("test -e /tmp/note").Exits(1)
}

func TestTheNetworkNarrowsAtOnceAndWidensByApproval(t *testing.T) {
	t.Parallel()
	w, servers := harness.New(t), upstream.New(t)
	serve := func(name string) *upstream.Server {
		return servers.Start(upstream.Site{Name: name, Plain: true, Handler: http.NotFoundHandler()})
	}
	one, two := serve("one.test"), serve("two.test")
	servers.Configure(w, "")
	w.Up()
	b := open(w, "--allow", one.Host, "--allow", two.Host)
	reaches := func(server *upstream.Server) bool {
		before := len(server.Requests())
		b.do("exec", "--", "git", "ls-remote", server.URL)
		return len(server.Requests()) > before
	}
	require.True(t, reaches(two))

	b.do("network").Exits(2)
	b.do("network", "--only", one.Host).OK()
	assert.Equal(t, []bool{true, false}, []bool{reaches(one), reaches(two)})
	b.do("network", "--only", one.Host, "--only", two.Host)
	assert.False(t, reaches(two), "narrowing gives nothing back")

	b.do("network", "--ask", two.Host).Exits(3)
	b.sh("true").Exits(2)
	w.UnfinishedEvidence(b.id)
	assert.Contains(t, w.Run("approve", b.id, "--json").Exits(0).Stderr, two.Host, "the reviewer sees what is asked for")
	assert.True(t, reaches(two))
	b.do("network", "--deny-all").OK()
	assert.False(t, reaches(one))
	assert.Contains(t, w.Run("status", b.id).OK(), "narrowed to nothing")
}

func TestWorkOutlivesItsExecutorAndItsIntake(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	servers := w.ServeAll()
	b := open(w)
	assert.Equal(t, "first\n", b.sh("echo first | tee -a log", "--key", "first").OK())

	// A caller goes on where it was, in both directions.
	keys, typed := pipe(t)
	command := b.command("exec", script("echo once >>log; cat", "-i")...)
	command.Stdin = typed
	echo := w.Launch(command)
	write(t, keys, "before\n")
	echo.Await("before\n")
	servers["intake"].Restart()
	write(t, keys, "after\n")
	require.NoError(t, keys.Close())
	assert.Equal(t, "before\nafter\n", echo.Wait().OK())

	doomed := script("echo doomed >>log; echo ready; exec sleep 800", "--key", "doomed")
	running := w.Launch(b.command("exec", doomed...))
	running.Await("ready")
	servers["executor"].Restart()
	assert.Equal(t, "early\n", b.sh("echo early").OK(), "a command that comes before the loss is known waits for the next sandbox")
	assert.Contains(t, running.Wait().Exits(125).Stderr, "it is not run again")

	b.do("exec", doomed...).Exits(125)
	assert.Equal(t, "first\n", b.sh("echo first | tee -a log", "--key", "first").OK())
	log := b.sh("cat log").OK()
	assert.True(t, strings.HasPrefix(log, "first\nonce\n"), "what was answered is kept: %q", log)
	assert.LessOrEqual(t, strings.Count(log, "\n"), 3, "and nothing ran twice: %q", log)
	b.do("close").OK()
	assert.Equal(t, events.Lost, sent(w.Evidence(b.id))[2].State)
	assert.Empty(t, w.Leaks())
}
