package history

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestARestoredDeploymentGoesOnFromItsBackup(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure(archiveAtOnce)
	server := w.Up(listening...)
	archived := w.RunJob(keyed("archived")).ID
	awaitArchived(t, w, w.Bus(), archived)
	server.Stop()

	w.Configure("{}")
	server = w.Up()
	token := harness.JSON[struct{ Token string }](w.Run("token", "create", "ci", "--role", "read", "--json").Exits(0)).Token
	finished := w.RunJob(keyed("finished")).ID
	w.Write("source/notes.txt", "source\n")
	resumes := func(middle string) string {
		return w.Submit("source: {dir: source}\nsteps: [{name: before, run: echo before >>notes.txt}, " + middle + ", {name: after, run: cat notes.txt}]")
	}
	reviewed, running := resumes("{name: pause, approval: look}"), resumes("{name: held, run: '"+harness.Hold+"'}")
	digest := w.Await(reviewed, isWaiting).EvidenceDigest
	w.AwaitHold(1)
	outputs := map[string]string{archived: w.Evidence(archived).File("logs/greet.stdout"), finished: w.Run("logs", finished).OK()}
	sleeping := resumes("{name: pause, sleep: 2s}")
	w.Await(sleeping, func(s events.Status) bool { return isWaiting(s) || s.Steps[1].State == events.Succeeded }) // a sleep does not wait to be seen

	assert.Contains(t, w.Run("backup", "saved").Exits(0).Stderr, "secrets")
	assert.Contains(t, w.Run("backup", "saved").Exits(2).Stderr, "not empty")
	lost := w.RunJob(keyed("lost")).ID
	assert.Contains(t, w.Run("restore", "saved").Exits(2).Stderr, "running")
	server.Kill()
	assert.Contains(t, w.Run("restore", "saved").Exits(2).Stderr, "not empty")
	w.LoseData()

	w.Run("restore", "saved").OK()
	w.KeepReleasing()
	w.Up("--listen", "127.0.0.1:0")
	assert.ElementsMatch(t, []string{archived, finished, reviewed, running, sleeping}, ids(list(w)))
	w.Run("status", lost).Exits(2)
	remote := w.Command("--server", w.Noted("api.url"), "status", finished)
	remote.Env = append(remote.Env, "TRIPLANE_TOKEN="+token)
	w.Launch(remote).Wait().OK()
	for key, id := range map[string]string{"archived": archived, "finished": finished} {
		assert.Equal(t, id, w.Submit(keyed(key)))
		assert.Equal(t, outputs[id], w.Evidence(id).File("logs/greet.stdout"), "it verifies with the old key, and did not run again")
	}
	w.Run("approve", reviewed, "--digest", digest).OK()
	for _, id := range []string{reviewed, sleeping, running} {
		assert.Equal(t, 1, succeeds(t, w, id).Steps[0].Tries)
		assert.Equal(t, "source\nbefore\n", w.Evidence(id).File("logs/after.stdout"))
	}
	assert.Contains(t, w.Run("history", running).OK(), "sandboxes unconfirmed", "its executor was lost with the deployment")
}

func TestABackupIsWholeAlthoughJobsComeAndGo(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure(archiveAtOnce)
	servers := w.ServeAll()
	w.Write("source/notes.txt", "source\n")
	// A job that runs no command leaves no host to be waited for.
	job := "source: {dir: source}\nsteps: [{name: nap, sleep: 300ms}, {name: again, sleep: 300ms}]"
	var accepted []string
	for range 8 {
		accepted = append(accepted, w.Submit(job))
	}
	backup := w.Start("backup", "saved")
	for range 4 {
		w.Submit(job)
	}
	backup.Wait().OK()
	for _, server := range servers {
		server.Kill()
	}
	w.LoseData()

	w.Run("restore", "saved").OK()
	w.Up()
	for _, id := range accepted {
		assert.Equal(t, succeeds(t, w, id).ReceiptDigest, events.BlobOf([]byte(w.Evidence(id).File("receipt.dsse.json"))).Digest)
	}
	w.Eventually("every status is final", func() bool { return len(list(w, "--state", "succeeded")) == len(list(w)) })
	assert.Subset(t, ids(list(w)), accepted)
}

func TestABackupOfAClusterNeedsItsOwnDataDirectory(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("job.yaml", keyed("elsewhere"))
	w.Run("--data-dir", "laptop", "run", "job.yaml").Exits(0)
	w.Up(listening...)
	w.RunJob(keyed("kept"))
	w.Configure(fmt.Sprintf("nats: {url: %q, credential: nats}\ncredentials: {nats: {from_file: %q}}",
		w.Noted("nats.url"), filepath.Join(w.Data, "run", "nats.token")))
	for dir, says := range map[string]string{"nowhere": "the signing key", "laptop": "the evidence"} {
		assert.Contains(t, w.Run("--data-dir", dir, "backup", "saved").Exits(2).Stderr, says)
		assert.NoDirExists(t, w.Path("saved"))
	}
	w.Run("backup", "saved").Exits(0)
}

func TestADamagedBackupRestoresNothing(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	id := w.RunJob(keyed("kept")).ID
	w.Run("backup", "saved").OK()
	for damage, says := range map[string]string{
		"echo more >>streams/TRIPLANE_LOG.s2": "TRIPLANE_LOG.s2 does not match",
		"rm data/keys/signing.key":            "signing.key is missing",
		"rm SHA256SUMS":                       "never finished",
		"sed -i '$d' SHA256SUMS":              "lacks streams/",
		"echo '00  ../job.yaml' >>SHA256SUMS": "../job.yaml",
	} {
		w.Sh(".", "rm -rf copy; cp -a saved copy; cd copy; chmod -R u+w .; "+damage)
		assert.Contains(t, w.Run("--data-dir", "new", "restore", "copy").Exits(2).Stderr, says)
		assert.NoDirExists(t, w.Path("new"))
	}
	w.Sh("saved", "sha256sum --check SHA256SUMS")
	w.Run("--data-dir", "new", "restore", "saved").OK()
	assert.Contains(t, w.Run("--data-dir", "new", "list").OK(), id)
}
