package keep

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestSnapshotsAreBoundedAndAMissingOneIsNoEmptyDisk(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	var made []string
	for _, script := range []string{"head -c 3000000 /dev/urandom >~/big", "echo 2 >~/small", "echo 3 >~/small"} {
		made = append(made, succeeds(t, w, persistent("key: few, snapshots: {keep_last: 2}")+step(script)).Sandbox.Left.ID)
	}
	list := snapshots(w)
	require.Len(t, list, 2)
	assert.Equal(t, []string{made[2], made[1]}, []string{list[0].ID, list[1].ID})
	assert.Greater(t, list[0].Size, int64(3000000))
	assert.Less(t, list[0].Added, list[0].Size/100)
	assert.NotEmpty(t, list[0].Owner)
	assert.Regexp(t, `(?m)^`+made[2]+` +few +\S+ +local +2\.9 ?MiB `, w.Run("snapshot", "ls").OK())

	t.Log("a job starts from one, and leaves it as it is")
	from := func(id string) string {
		return "sandbox: {snapshot: " + id + "}\n" + step("cat ~/small; echo 9 >~/small")
	}
	assert.Equal(t, "2\n", prints(t, w, from(made[1])+"checks: [{run: test -s ~/big}]"))
	assert.Equal(t, "2\ncreated\n", prints(t, w, persistent("key: fork, snapshot: "+made[1]+", "+hooks)+step("cat ~/small log")))
	failsToStart(t, w, events.ReasonSnapshotMissing, from(made[0]))

	t.Log("without its newest a sandbox does not fall back on an older one")
	w.Run("snapshot", "rm", made[2]).OK()
	assert.Contains(t, w.Run("snapshot", "rm", made[2]).Exits(2).Stderr, "there is no snapshot")
	missing := failsToStart(t, w, events.ReasonSnapshotMissing, persistent("key: few")+step("true"))
	assert.Contains(t, missing.Message, "triplane sandbox rm few")

	t.Log("cleanup removes what no snapshot needs, and nothing else")
	succeeds(t, w, persistent("key: brief, snapshots: {expire_after: 1s}")+step("echo fleeting >note"))
	w.Run("snapshot", "rm", made[1]).OK()
	w.Eventually("the expired file is gone", func() bool {
		return !slices.ContainsFunc(stored(w), func(file string) bool { return strings.Contains(file, "fleeting") })
	})
	failsToStart(t, w, events.ReasonSnapshotExpired, persistent("key: brief")+step("true"))
	assert.Equal(t, "3000000\n", prints(t, w, persistent("key: fork")+step("wc -c <~/big")))
	sandboxes, err := w.Client().Sandboxes(t.Context())
	require.NoError(t, err)
	require.Len(t, sandboxes, 3)
	for i, state := range []events.SandboxState{events.SandboxUnusable, events.SandboxUnusable, events.SandboxStopped} {
		assert.Equal(t, state, sandboxes[i].State, sandboxes[i].Key)
	}
	_, err = w.Client().RemoveSandbox(t.Context(), "fork")
	require.NoError(t, err)
	w.Eventually("every file is gone", func() bool { return len(stored(w)) == 0 })

	t.Log("so is a file that its store lost")
	succeeds(t, w, persistent("key: lost")+step("touch note"))
	require.NoError(t, os.RemoveAll(filepath.Join(w.Data, "blobs", w.Tenant, "kept")))
	failsToStart(t, w, events.ReasonSnapshotMissing, persistent("key: lost")+step("true"))
}

func TestASnapshotKeepsNothingOfItsJobsGrants(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Setenv("MODEL_KEY", "the-operators-key")
	w.Configure(`
gateway: {hosts: {model.test: 127.0.0.1}}
credentials: {model: {from_env: MODEL_KEY, authority: {model: write}, host: model.test, guest_env: MODEL}}`)
	w.Up()
	granted := persistent("key: shop", "network: {allow: [model.test]}", "authority: {model: write}")
	first := succeeds(t, w, granted+step(`echo "key=$MODEL;" >~/rc; cp $NODE_EXTRA_CA_CERTS /etc/triplane/cacerts ~; echo $MODEL; sed -n 3p ~/ca.pem`))
	assert.False(t, first.Sandbox.Left.Flagged)
	marks := strings.Fields(printed(w, first))
	require.Len(t, marks, 2)
	w.Eventually("only the erased layer is stored", func() bool { return len(stored(w)) == 1 })
	for _, mark := range append(marks, "Triplane job CA", "the-operators-key") {
		assert.Equal(t, -1, strings.Index(stored(w)[0], mark), mark) // a failure must not print a tar file
	}

	t.Log("the next job has its own policy")
	second := succeeds(t, w, persistent("key: shop")+step(`echo "[$MODEL]"; cat ~/rc; getent hosts model.test >/dev/null; printf 'ghp_%036d' 7 >~/token`))
	assert.Regexp(t, `^\[\]\nkey=removed-with-its-job-+;\n$`, printed(w, second))
	assert.Equal(t, "model.test", second.Blocked[0].Host)

	t.Log("what looks like a secret is flagged, for as long as it is there")
	assert.Contains(t, w.Evidence(second.ID).Risks(), "snapshot_flagged")
	succeeds(t, w, persistent("key: shop")+step("touch other"))
	newest := snapshots(w)[0]
	require.True(t, newest.Flagged)
	assert.Equal(t, "/tmp/home/token", newest.Suspects[0].Path)
	w.Write("folder/.env", "TOKEN=ghp_"+strings.Repeat("7", 36))
	assert.True(t, succeeds(t, w, persistent("key: sent")+"source: {dir: ./folder}\n"+step("true")).Sandbox.Left.Flagged)
}

func TestASnapshotStaysInItsRegionUnlessThatIsDown(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure("pools: {main: {region: eu, down_after: 2s}, spare: {region: us, tags: [gpu]}}")
	w.Up("--pool=spare", "--nats-listen=127.0.0.1:0")
	home := w.Serve("executor", "--pool=main")
	id := succeeds(t, w, persistent("key: shop", "region: eu")+step("echo eu >note")).Sandbox.Left.ID
	for _, plane := range []string{"region: us", "requires: [gpu]", "region: us, failover_regions: [eu]"} {
		failsToStart(t, w, events.ReasonSnapshotRegionMismatch, persistent("key: shop", plane)+step("true"))
	}
	failsToStart(t, w, events.ReasonSnapshotRegionMismatch, persistent("key: copy, snapshot: "+id, "region: us")+step("true"))
	assert.Equal(t, "eu", succeeds(t, w, persistent("key: shop")+step("true")).Region)

	home.Kill()
	away := succeeds(t, w, persistent("key: shop", "region: eu, failover_regions: [us]")+step("cat note"))
	assert.Equal(t, []string{"eu\n", "us", "eu"}, []string{printed(w, away), away.Region, away.Sandbox.Left.Region})
	w.Await(w.Submit(persistent("key: shop")+step("true")), func(s events.Status) bool { return s.Reason == events.ReasonRegionDown })
}

func TestAPoolStartsItsJobsFromASnapshot(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	server := w.Up()
	id := succeeds(t, w, persistent("key: tools")+step("echo tool >~/tool; touch scratch")).Sandbox.Left.ID
	server.Stop()
	w.Configure("pools: {default: {region: local}, warm: {region: local, tags: [warm], snapshot: " + id + "}}")
	w.Up("--nats-listen=127.0.0.1:0")
	w.Serve("executor", "--pool=warm")
	w.Repo("shop", harness.Files{"price": "1\n"})
	const warm = "agent_compute_contract: {execution_plane: {requires: [warm]}}\nsource: {git: ./shop}\n"

	status := succeeds(t, w, warm+step("cat ~/tool; ls")+"checks: [{run: test -e ~/tool}]")
	assert.Equal(t, "tool\nprice\n", printed(w, status))
	assert.Equal(t, id, status.Sandbox.StartedFrom.ID)
	w.Run("executors", "drain", poolExecutor(w, "default")).OK()
	plain := w.Submit(step("test ! -e ~/tool"))
	w.Await(plain, func(s events.Status) bool { return s.Reason == events.ReasonExecutorsDraining })
	resumed := w.Await(w.Submit(persistent("key: tools")+step("true")), harness.Final)
	assert.Equal(t, "warm", resumed.Pool, "a sandbox that exists takes nothing from a pool, and so runs in any of its region")
	w.Run("executors", "resume", poolExecutor(w, "default")).OK()
	assert.Equal(t, events.Succeeded, w.Await(plain, harness.Final).State, "a job that either pool could run keeps to the plain one")

	w.Run("snapshot", "rm", id).OK()
	assert.Contains(t, failsToStart(t, w, events.ReasonSnapshotMissing, warm+step("true")).Message, "pool")
}

func poolExecutor(w *harness.World, pool string) string {
	all := harness.JSON[[]events.Executor](w.Run("executors", "--json"))
	return all[slices.IndexFunc(all, func(e events.Executor) bool { return e.Pool == pool })].Name
}

func TestThePolicyBoundsWhatIsKept(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure(`
tenants: {default: {}, lab: {}}
policy:
  version: one
  ceilings:
    all: {tenants: ["*"], data_classes: [none, orders], keep_workspace: true, sandbox: {max_lifetime: 2h, snapshots: {keep_last: 1}}}`)
	w.Up()
	w.Write("job.yaml", persistent("key: shop, snapshots: {keep_last: 2}")+step("true"))
	assert.Contains(t, w.Run("run", "job.yaml").Exits(2).Stderr, "whose rule sandbox.snapshots.keep_last allows at most 1")
	succeeds(t, w, persistent("key: shop")+step("touch private"))
	left := succeeds(t, w, "input: {data_class: none}\n"+persistent("key: shop")+step("touch more")).Sandbox.Left
	assert.Len(t, snapshots(w), 1)
	assert.InDelta(t, 2, left.ExpiresAt.Sub(left.CreatedAt).Hours(), 0.1)
	failsToStart(t, w, events.ReasonSnapshotForbidden, "input: {data_class: orders}\n"+persistent("key: shop")+step("true"))

	t.Log("a key and an id mean nothing in another tenant")
	w.Setenv("TRIPLANE_TENANT", "lab")
	assert.Empty(t, snapshots(w))
	assert.Equal(t, events.ReasonSnapshotMissing, w.RunJob("sandbox: {snapshot: "+left.ID+"}\n"+step("true")).Reason)
	assert.Equal(t, events.Succeeded, w.RunJob(persistent("key: shop")+step("test ! -e private")).State)
}
