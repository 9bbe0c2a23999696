package producers

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// waits is a request for a job that needs no sandbox, and stays until it has the signal go.
func waits(id string) string {
	return fmt.Sprintf(`{"request_id": %q, "job": {"steps": [{"wait_for": "go"}]}}`, id)
}

func TestTheExchangeNeedsNoConfig(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up("--nats-listen", anyPort)
	for name, test := range map[string]func(*testing.T, producer){
		"msgpack":                     msgpackIsReadExactly,
		"repeats":                     aRequestIDHasOneAnswer,
		"cancel and signal":           aProducerSteersItsJobs,
		"refusals":                    aRefusalSaysWhy,
		"a subscriber who comes late": aLateSubscriberMissesNoJob,
	} {
		t.Run(name, func(t *testing.T) { test(t, newProducer(t, w, events.DefaultTenant)) })
	}
}

func msgpackIsReadExactly(t *testing.T, p producer) {
	type input struct {
		Count uint64  `msgpack:"count"`
		Price float32 `msgpack:"price"`
	}
	type job struct {
		Input input               `msgpack:"input"`
		Steps []map[string]string `msgpack:"steps"`
	}
	request, err := msgpack.Marshal(struct {
		ID  string `msgpack:"request_id"`
		Job job    `msgpack:"job"`
	}{"packed", job{input{1<<63 + 1, 0.1}, []map[string]string{{"name": "show", "run": "echo $INPUT_COUNT $INPUT_PRICE"}}}})
	require.NoError(t, err)
	const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	_, err = p.js.PublishMsg(t.Context(), &nats.Msg{Subject: "triplane.submit.default", Data: request, Header: nats.Header{"traceparent": {traceparent}}})
	require.NoError(t, err)

	status := p.w.Await(p.stored("packed").JobID, harness.Final)
	assert.Equal(t, "nats:default", status.SubmittedBy)
	assert.Equal(t, "9223372036854775809 0.1\n", p.w.Evidence(status.ID).File("logs/show.stdout"))
	log, err := p.w.Client().History(t.Context(), status.ID)
	require.NoError(t, err)
	assert.Equal(t, traceparent, log[0].Request.Submit.Traceparent)
}

func aRequestIDHasOneAnswer(t *testing.T, p producer) {
	first := p.ask("once", waits("once"))
	require.NotEmpty(t, first.JobID)
	p.stored("once") // it is heard before that, and a repeat that came in between would be answered twice
	assert.Equal(t, first, p.ask("once", `{"job":{"steps":[{"wait_for":"go"}]},"request_id":"once"}`))

	for _, other := range []string{`"job": {"steps": [{"wait_for": "stop"}]}`, `"cancel": "` + first.JobID + `"`, `"nonsense": 1`} {
		refused := p.ask("once", `{"request_id": "once", `+other+`}`)
		require.NotNil(t, refused.Error, other)
		assert.Equal(t, events.Conflict, refused.Error.Code)
		assert.Equal(t, refused, p.stored("once.conflict"))
		assert.Equal(t, first, p.stored("once"))
	}
	assert.Equal(t, events.Waiting, p.w.Await(first.JobID, func(events.Status) bool { return true }).State)

	keyed := `{"request_id": %q, "job": "idempotency_key: order-1\nsteps: [{wait_for: go}]"}`
	assert.Equal(t, p.accepted("key-1", fmt.Sprintf(keyed, "key-1")), p.accepted("key-2", fmt.Sprintf(keyed, "key-2")))
}

func aProducerSteersItsJobs(t *testing.T, p producer) {
	signalled, cancelled := p.accepted("a", waits("a")), p.accepted("b", waits("b"))
	signal := `{"request_id": "signal", "signal": {"job_id": "` + signalled + `", "name": "go", "payload": {"cents": 2490}}}`
	assert.Equal(t, signalled, p.accepted("signal", signal))
	assert.Equal(t, cancelled, p.accepted("cancel", `{"request_id": "cancel", "cancel": {"job_id": "`+cancelled+`", "comment": "sold out"}}`))
	assert.Equal(t, events.Succeeded, p.w.Await(signalled, harness.Final).State)
	assert.Equal(t, "cancelled by nats:default: sold out", p.w.Await(cancelled, harness.Final).Message)
	assert.Contains(t, p.w.Evidence(signalled).File("events.jsonl"), `"payload":{"cents":2490}`)

	assert.Equal(t, signalled, p.accepted("signal", signal), "a repeat is not too late")
	assert.Equal(t, events.Conflict, p.ask("late", `{"request_id": "late", "cancel": "`+signalled+`"}`).Error.Code)
}

func aRefusalSaysWhy(t *testing.T, p producer) {
	for i, c := range []struct {
		rest string
		code events.Code
		why  string
	}{
		{`"job": {"stpes": []}`, events.Invalid, `^stpes: unknown field; did you mean "steps"\?`},
		{`"job": "name: a\nstpes: []"`, events.Invalid, `^line 2: stpes: unknown field`},
		{`"job": 7`, events.Invalid, `expected a map`},
		{`"job": {"source": {"dir": "."}, "steps": [{"run": "true"}]}`, events.Invalid, `source`},
		{`"job": {"name": "` + strings.Repeat("n", 600<<10) + `"}`, events.TooLarge, `larger than 512KiB`},
		{`"signal": {"job_id": "j", "name": "go", "payload": "` + strings.Repeat("p", 65<<10) + `"}`, events.TooLarge, `larger than 64KiB`},
		{`"cancel": "` + events.NewID() + `"`, events.NotFound, `there is no job`},
		{`"cancel": "` + strings.Repeat("<", 500<<10) + `"`, events.NotFound, `^there is no job "<{80}"\.\.\.$`},
		{`"cancel": "*"`, events.NotFound, `there is no job`},
	} {
		id := fmt.Sprint("bad-", i)
		reply := p.ask(id, fmt.Sprintf(`{"request_id": %q, %s}`, id, c.rest))
		require.NotNil(t, reply.Error, "%.80s", c.rest)
		assert.Equal(t, c.code, reply.Error.Code, reply.Error.Message)
		assert.Regexp(t, c.why, reply.Error.Message)
		assert.Empty(t, reply.JobID)
	}

	p.publish(waits(">"))
	p.w.Eventually("the request that has no answer is a dead letter", func() bool {
		letters, err := p.w.Client().DeadLetters(t.Context())
		return err == nil && len(letters) == 1 && string(letters[0].Data) == waits(">")
	})

	_, err := p.js.Publish(t.Context(), events.SubmitSubject("nobody"), []byte(waits("r")), jetstream.WithRetryAttempts(0))
	require.ErrorIs(t, err, jetstream.ErrNoStreamResponse)
}

func aLateSubscriberMissesNoJob(t *testing.T, p producer) {
	over, live := p.accepted("over", waits("over")), p.accepted("live", waits("live"))
	p.accepted("end", `{"request_id": "end", "cancel": "`+over+`"}`)
	p.w.Eventually("the final status is published", func() bool {
		return decode[events.Status](t, p.last("TRIPLANE_STATUS", "triplane.status.default."+over)).State.Final()
	})

	next, seen := p.statuses(), map[string][]events.Status{}
	readUntil := func(done func() bool) {
		for !done() {
			status := next()
			if earlier := seen[status.ID]; len(earlier) > 0 {
				require.Greater(t, status.Revision, earlier[len(earlier)-1].Revision)
			}
			seen[status.ID] = append(seen[status.ID], status)
		}
	}
	readUntil(func() bool { return seen[over] != nil && seen[live] != nil })
	assert.Equal(t, events.Cancelled, seen[over][0].State)
	assert.Equal(t, events.Waiting, seen[live][0].State)
	p.accepted("go", `{"request_id": "go", "signal": {"job_id": "`+live+`", "name": "go"}}`)
	readUntil(func() bool { return seen[live][len(seen[live])-1].State == events.Succeeded })
}

func TestARequestOutlastsIntakeAndTheScheduler(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Serve("nats")
	w.Serve("scheduler").Kill() // it has made the streams
	p := newProducer(t, w, events.DefaultTenant)
	p.publish(waits("kept"))

	intake := w.Serve("intake")
	w.Eventually("intake has passed the request on", func() bool { return p.last("TRIPLANE_INBOX", "triplane.inbox.>") != nil })
	intake.Kill()
	assert.Nil(t, p.last("TRIPLANE_REPLIES", events.ReplySubject(p.tenant, "kept")))

	w.Serve("scheduler")
	w.Serve("intake")
	reply := p.stored("kept")
	jobs := harness.JSON[[]events.Status](w.Run("list", "--json").Exits(0))
	require.Len(t, jobs, 1)
	assert.Equal(t, jobs[0].ID, reply.JobID)
}

func TestTenantsShareNeitherJobsNorLimits(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure(policy + "tenants: {acme: {}, globex: {}, flood: {limits: {rate: 1/d}}}")
	w.Up("--nats-listen", anyPort).Await("NATS has no accounts")
	acme, globex, flood := newProducer(t, w, "acme"), newProducer(t, w, "globex"), newProducer(t, w, "flood")

	flood.accepted("first", waits("first"))
	for i := range 50 {
		flood.publish(waits(fmt.Sprint(i)))
	}
	job := acme.accepted("r", waits("r"))
	assert.NotEqual(t, job, globex.accepted("r", waits("r")))
	assert.Equal(t, events.NotFound, globex.ask("c", `{"request_id": "c", "cancel": "`+job+`"}`).Error.Code)
	above := acme.ask("open", `{"request_id": "open", "job": "steps: [{run: 'true'}]\nagent_compute_contract: {execution_plane: {network: {initial: allow_all}}}"}`)
	assert.Equal(t, events.AbovePolicy, above.Error.Code)
	assert.Equal(t, "first", decode[events.Reply](t, flood.last(flood.replies(), events.ReplySubject("flood", "*"))).RequestID)
}

func TestARequestThatMadeAJobIsAnsweredWithItWhateverBecameOfItsContract(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	const keyed = "agent_compute_contract: {input: {order: required}, control_plane: {idempotency_key: [order]}}\n"
	plain := func(signal string) string {
		return "agent_compute_contract: {input: {order: required}}\nsteps: [{wait_for: " + signal + "}]"
	}
	w.Write("contracts/plain.yaml", plain("go"))
	w.Write("contracts/keyed.yaml", keyed+"steps: [{wait_for: go}]")
	w.Configure("contracts: contracts")
	w.Up("--nats-listen", anyPort)
	p := newProducer(t, w, events.DefaultTenant)
	stream, err := p.js.Stream(t.Context(), p.replies())
	require.NoError(t, err)
	// Without its answer, a request is as an intake leaves it that is killed at the last moment.
	forget := func(subjects string) {
		require.NoError(t, stream.Purge(t.Context(), jetstream.WithPurgeSubject(subjects)))
	}
	request := func(id, contract string) string {
		return fmt.Sprintf(`{"request_id": %q, "job": {"contract": %q, "input": {"order": "1"}}}`, id, contract)
	}

	for _, name := range []string{"plain", "keyed"} {
		file := "contracts/" + name + ".yaml"
		job := p.accepted(name, request(name, name))
		for _, change := range []func(){
			func() { w.Write(file, keyed+"steps: [{wait_for: other}]") },
			func() { w.Write(file, plain("other")) },
			func() { require.NoError(t, os.Remove(w.Path(file))) },
		} {
			p.stored(name)
			forget("triplane.reply.>")
			change()
			assert.Equal(t, job, p.accepted(name, request(name, name)))
		}
	}

	p.stored("keyed")
	forget("triplane.>")
	reused := p.ask("plain", waits("plain"))
	require.NotNil(t, reused.Error, "another request with the id is not given the first one's job")
	assert.Equal(t, events.Conflict, reused.Error.Code)
}
