package compat

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// refuses runs a command that must fail, and say that it is too old.
func refuses(t *testing.T, w *harness.World, command string) {
	t.Helper()
	result := w.Run(strings.Fields(command)...)
	assert.NotZero(t, result.Code, "%s", result)
	assert.Regexp(t, "written by a newer release of Triplane: .* upgrade triplane", result.Stdout+result.Stderr, "%s", result)
}

// filesIn describes all that is in a folder.
func filesIn(t *testing.T, dir string) (all []string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		var content []byte
		if err == nil && entry.Type().IsRegular() {
			content, err = os.ReadFile(path)
		}
		if err == nil {
			all = append(all, fmt.Sprintf("%s %s %s %x", path, info.Mode(), info.ModTime(), sha256.Sum256(content)))
		}
		return err
	}))
	return all
}

func replace(t *testing.T, w *harness.World, name, content string) {
	require.NoError(t, os.Remove(w.Path(name)))
	w.Write(name, content)
}

func TestANewerDataDirectoryIsRefusedAndUntouched(t *testing.T) {
	t.Parallel()
	w := unpacked(t, releases())
	moveIn(w)
	replace(t, w, filepath.Join(w.Data, "format"), "1000\n")
	before := filesIn(t, w.Data)
	commands := []string{
		"up", "up " + harness.Watched, "list", "run -- true", "doctor", "key rotate", "backup copy", "restore backup", "restore --from-stores",
		"provision", "microvm prepare kernel.deb",
	}
	for _, service := range harness.Services {
		commands = append(commands, "serve "+service)
	}
	for _, command := range commands {
		refuses(t, w, command)
		require.Equal(t, before, filesIn(t, w.Data), command)
	}
}

func TestANewerBackupIsRefusedAndUntouched(t *testing.T) {
	t.Parallel()
	w := unpacked(t, releases())
	replace(t, w, "backup/backup.json", `{"format": 1000, "streams": ["in another shape"]}`)
	before := filesIn(t, filepath.Dir(w.Data))
	refuses(t, w, "restore backup")
	assert.Equal(t, before, filesIn(t, filepath.Dir(w.Data)))
}

func TestANewerDeploymentsFolderIsRefusedAndUntouched(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Run("init", "team").OK()
	replace(t, w, "team/init.json", `{"format": 1000, "tenants": "in another shape"}`)
	before := filesIn(t, w.Dir)
	refuses(t, w, "init team --tenant another")
	assert.Equal(t, before, filesIn(t, w.Dir))
}

func TestNewerEvidenceIsRefusedAsSuch(t *testing.T) {
	t.Parallel()
	w := unpacked(t, releases())
	block, _ := pem.Decode([]byte(w.Read("data/keys/signing.key")))
	parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	require.NoError(t, err)
	key := parsed.(ed25519.PrivateKey)
	payload := fmt.Appendf(nil, `{"_type": %q, "predicateType": %q, "predicate": ["in another shape"]}`, receipt.StatementType, receipt.RunType+"000")
	envelope, err := receipt.Envelope(payload, ed25519.Sign(key, receipt.Message(payload)), key.Public().(ed25519.PublicKey))
	require.NoError(t, err)
	replace(t, w, "bundle/"+receipt.RunFile, string(envelope))
	refuses(t, w, "verify bundle --key key.pub")
}

// Each process has a data directory of its own here, as on a cluster, so only NATS can tell it that it is too old.
func TestNewerStreamsAreRefusedAndUntouched(t *testing.T) {
	t.Parallel()
	shared := unpacked(t, releases())
	moveIn(shared)
	shared.Serve("nats")
	_, js := connect(t, shared)
	change := func(name bus.Stream, edit func(*jetstream.StreamConfig)) {
		stream, err := js.Stream(t.Context(), string(name))
		require.NoError(t, err)
		config := stream.CachedInfo().Config
		edit(&config)
		_, err = js.UpdateStream(t.Context(), config)
		require.NoError(t, err)
	}
	change(bus.Leases, func(c *jetstream.StreamConfig) { c.Metadata["triplane.layout"] = "1000" })
	// Provisioning would undo these two.
	change(bus.DeadLetters, func(c *jetstream.StreamConfig) { c.Subjects = []string{"triplane.buried.>"} })
	require.NoError(t, js.DeleteStream(t.Context(), string(bus.Timers))) // which would also change by itself
	before := streamsIn(t, js)

	w := unpacked(t, releases())
	w.Configure(fmt.Sprintf("nats: {url: %q, credential: nats}\ncredentials: {nats: {from_file: %q}}",
		shared.Noted("nats.url"), filepath.Join(shared.Data, "run", "nats.token")))
	for _, command := range []string{
		"serve intake", "serve scheduler", "serve executor", "serve evidence", "serve cleanup",
		"provision", "backup copy", "restore backup", "restore --from-stores",
	} {
		refuses(t, w, command)
		require.ElementsMatch(t, before, streamsIn(t, js), command)
	}
}

// streamsIn describes each stream's settings and messages, and how far its consumers have read.
func streamsIn(t *testing.T, js jetstream.JetStream) (all []string) {
	eachStream(t, js, func(stream *jetstream.StreamInfo, consumers []*jetstream.ConsumerInfo) {
		settings, err := json.Marshal(stream.Config)
		require.NoError(t, err)
		all = append(all, fmt.Sprintf("%s %+v", settings, stream.State))
		for _, c := range consumers {
			all = append(all, fmt.Sprintln(c.Stream, c.Name, c.Config.FilterSubject, c.Delivered.Consumer, c.AckFloor.Consumer, c.Paused))
		}
	})
	return all
}

// A service that ran before the newer release came is not stopped by the layout.
func TestANewerReleasesMessagesStayInTheirQueues(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	up := w.Up(listening)
	b, js := connect(t, w)
	job := refOf(w.Submit(`steps: [{wait_for: go}]`))
	w.Await(job.ID, func(s events.Status) bool { return s.State == events.Waiting })
	newer, err := msgpack.Marshal(struct {
		Version int    `msgpack:"v"`
		Body    string `msgpack:"body"`
	}{events.Version + 1, "in another shape"})
	require.NoError(t, err)

	queues := map[string]bus.Queue{
		bus.InboxSubject(job): bus.RequestQueue, bus.ReportSubject(job): bus.ReportQueue, "triplane.timer.due." + job.String(): bus.DueTimers,
	}
	for _, phase := range []events.Phase{events.PhaseExecute, events.PhaseSeal, events.PhaseAct, events.PhaseClean} {
		queues["triplane.work."+string(phase)+"."+job.String()+".1"] = bus.WorkQueue(phase)
	}
	stored := map[string]uint64{}
	for subject, queue := range queues {
		if queue.Direct {
			_, handled := b.Hand(t.Context(), subject, newer, w.Patience)
			assert.False(t, handled, "the sender on %s is told to store its message", subject)
		}
		stored[subject], err = b.Store(t.Context(), &nats.Msg{Subject: subject, Data: newer})
		require.NoError(t, err)
	}
	for subject, queue := range queues {
		w.Eventually("the message on "+subject+" was given back", func() bool {
			consumer, err := js.Consumer(t.Context(), string(queue.Stream), queue.Name)
			return err == nil && consumer.CachedInfo().NumRedelivered > 0
		})
	}
	up.Await("envelope version " + strconv.Itoa(events.Version+1) + ": written by a newer release")

	w.Run("signal", job.ID, "go").OK()
	succeeds(t, w, job.ID)
	assert.Empty(t, harness.JSON[[]events.DeadLetter](w.Run("dead-letters", "list", "--json")))
	for subject, queue := range queues {
		msg, err := b.At(t.Context(), queue.Stream, stored[subject])
		require.NoError(t, err)
		require.NotNil(t, msg, subject)
		assert.Equal(t, newer, msg.Data)
	}
}
