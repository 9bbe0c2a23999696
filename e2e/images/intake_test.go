package images

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/oci/ocitest"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// standIn is a registry that counts its requests, and can be down.
type standIn struct {
	ocitest.Store
	host     string
	requests atomic.Int32
	down     atomic.Bool
}

func newStandIn(t *testing.T) *standIn {
	r := &standIn{}
	r.host = ocitest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if r.requests.Add(1); r.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		r.ServeHTTP(w, request)
	}))
	return r
}

// release gives a tag a new image.
func (r *standIn) release(t *testing.T, tag string) (digest string) {
	digest = r.Image(nil, tarOf(t, map[string]string{"version": events.NewID()}))
	r.Tag(tag, digest)
	return digest
}

// waiting is a job that names an image, and has not yet started it.
func waiting(image, terms string) string {
	return fmt.Sprintf("agent_compute_contract: {execution_plane: {image: %q, %s}}\nsteps: [{wait_for: go}, {run: [/absent]}]\n", image, terms)
}

func TestWhatIntakeMakesOfAName(t *testing.T) {
	t.Parallel()
	r, w := newStandIn(t), harness.New(t)
	w.Up("--nats-listen=127.0.0.1:0")
	tools := r.host + "/tools"

	t.Run("a key and a retry keep the digest, and a retry from a file does not", func(t *testing.T) {
		first, job := r.release(t, "1"), waiting(tools+":1", "image_digest: pinned")+"idempotency_key: nightly"
		id := w.Submit(job)
		assert.Equal(t, &events.Image{Reference: tools + ":1", Digest: first, Platforms: []string{ocitest.Platform}}, imageOf(t, w, id))
		second := r.release(t, "1")
		r.down.Store(true)
		assert.Equal(t, id, w.Submit(job))
		r.down.Store(false)

		retry := func(file ...string) string {
			w.Run("cancel", id).OK()
			w.Await(id, harness.Final)
			id = statusOf(w.Run(append([]string{"retry", id, "--json"}, file...)...)).ID
			return imageOf(t, w, id).Digest
		}
		assert.Equal(t, first, retry())
		assert.Equal(t, second, retry("job.yaml"))
	})

	t.Run("a contract's digest is that of the index or of a build", func(t *testing.T) {
		own, foreign := r.Build(ocitest.Platform, nil), r.Build("linux/mips", nil)
		index, other := r.Index(foreign, own), r.release(t, "other")
		r.Tag("multi", index)
		for _, digest := range []string{index, own.Digest.String()} {
			assert.Equal(t, digest, imageOf(t, w, w.Submit(waiting(tools+":multi", "image_digest: "+digest))).Digest)
		}
		assert.Contains(t, refused(t, events.Invalid, try(w, waiting(tools+":multi", "image_digest: "+other))), "name the image as "+tools+"@"+other)
		assert.Contains(t, refused(t, events.Invalid, try(w, waiting(tools+":multi", "image_digest: "+foreign.Digest.String()))), "linux/mips")
	})

	t.Run("what cannot run is refused, with its line", func(t *testing.T) {
		r.Tag("windows", r.Build("windows/amd64", nil).Digest.String())
		r.Set("chart", fmt.Appendf(nil, `{"schemaVersion": 2, "config": {"mediaType": "application/vnd.cncf.helm.config.v1+json", "digest": %q}}`, events.BlobOf(nil).Digest))
		r.Set(events.BlobOf(r.Get("chart")).Digest, r.Get("chart"))
		r.Tag("mips", r.Build("linux/mips", nil).Digest.String())
		for tag, why := range map[string]string{
			"absent": "has no image tools:absent", "windows": "sandboxes run Linux", "mips": "is for linux/mips",
			"chart": "an artifact of the type", "-": "its tag must be",
		} {
			message := refused(t, events.Invalid, try(w, "steps: [{run: 'true'}]\nimage: "+tools+":"+tag))
			assert.Contains(t, message, "job.yaml:2: image: ")
			assert.Contains(t, message, why)
		}
		w.Write("job.yaml", "steps: [{run: x}]\nimage: Node")
		assert.Contains(t, w.Run("validate", "job.yaml").Exits(2).Stderr, "lower-case")
		assert.Contains(t, w.Run("run", "--isolation", "", "--", "true").Exits(2).Stderr, "--isolation is empty")
	})

	t.Run("an import reads a standard input that cannot be opened by name", func(t *testing.T) {
		ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		require.NoError(t, err)
		ours, theirs := os.NewFile(uintptr(ends[0]), "ours"), os.NewFile(uintptr(ends[1]), "theirs")
		defer theirs.Close()
		digest := r.release(t, "piped")
		_, err = ours.Write(tarOf(t, layoutOf(t, &r.Store, digest)))
		require.NoError(t, errors.Join(err, ours.Close()))
		command := w.Command("image", "import", "-", tools+":piped")
		command.Stdin = theirs
		assert.Contains(t, w.Launch(command).Wait().OK(), digest)
	})

	t.Run("a job that starts no sandbox asks for nothing", func(t *testing.T) {
		before := r.requests.Load()
		assert.Nil(t, imageOf(t, w, w.Submit("steps: [{sleep: 1ms}]\nimage: "+tools+":absent")))
		assert.Equal(t, before, r.requests.Load())
	})

	t.Run("a registry that is down is no verdict", func(t *testing.T) {
		digest, job := r.release(t, "2"), waiting(tools+":2", "")
		r.down.Store(true)
		doc, err := contract.Parse("", []byte(job))
		require.NoError(t, err)
		hasty := w.Client()
		hasty.Patience = time.Nanosecond
		_, err = hasty.Submit(t.Context(), doc.Job)
		var refusal *events.Error
		require.ErrorAs(t, err, &refusal)
		assert.Equal(t, events.Unavailable, refusal.Code)
		assert.Contains(t, refusal.Message, "answers 503")

		conn := w.NATS()
		replies, err := conn.SubscribeSync(events.ReplySubject(w.Tenant, "1"))
		require.NoError(t, err)
		before := r.requests.Load()
		require.NoError(t, conn.Publish("triplane.submit."+w.Tenant, fmt.Appendf(nil, `{"request_id": "1", "job": %q}`, job)))
		w.Eventually("the request was tried twice", func() bool { return r.requests.Load() >= before+2 })
		r.down.Store(false)
		msg, err := replies.NextMsg(w.Patience)
		require.NoError(t, err)
		var reply events.Reply
		require.NoError(t, json.Unmarshal(msg.Data, &reply))
		require.Nil(t, reply.Error)
		assert.Equal(t, digest, imageOf(t, w, reply.JobID).Digest)
	})
}
