package natsapi

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// packedJob is {request_id: r, job: {name: n, input: {count: 3}}}.
const packedJob = "\x82\xaarequest_id\xa1r\xa3job\x82\xa4name\xa1n\xa5input\x81\xa5count\x03"

func TestEachFormOfARequestIsRead(t *testing.T) {
	for message, want := range map[string]Request{
		packedJob: {File: []byte(`{"name":"n","input":{"count":3}}`)},
		`{"request_id": "r", "job": {"name": "n"}, "cancel": null}`:         {File: []byte(`{"name": "n"}`)},
		"\ufeff" + `{"request_id": "r", "job": "name: n\n"}`:                {File: []byte("name: n\n"), AsText: true},
		`{"request_id": "r", "cancel": "j"}`:                                {Cancel: &events.CancelJob{JobID: "j"}},
		`{"request_id": "r", "cancel": {"job_id": "j", "comment": "late"}}`: {Cancel: &events.CancelJob{JobID: "j", Comment: "late"}},
		`{"request_id": "r", "signal": {"job_id": "j", "name": "paid", "payload": [9007199254740993]}}`: {
			Signal: &events.SignalJob{JobID: "j", Name: "paid", Payload: json.RawMessage("[9007199254740993]")},
		},
	} {
		got, err := parse([]byte(message))
		require.NoError(t, err, message)
		want.ID = "r"
		assert.Equal(t, want, got)
	}
}

func TestThePublicTypeIsWhatIsRead(t *testing.T) {
	for _, sent := range []events.ProducerRequest{
		{Job: &contract.Job{Steps: []contract.Step{{Run: contract.Command{Args: []string{"true"}}}}}},
		{Cancel: &events.CancelJob{JobID: "j", Comment: "c"}},
		{Signal: &events.SignalJob{JobID: "j", Name: "n", Payload: json.RawMessage("1")}},
	} {
		sent.RequestID = "r"
		data, err := json.Marshal(sent)
		require.NoError(t, err)
		got, err := parse(data)
		require.NoError(t, err)
		back := events.ProducerRequest{RequestID: got.ID, Cancel: got.Cancel, Signal: got.Signal}
		if got.File != nil {
			doc, err := contract.Parse("", got.File)
			require.NoError(t, err)
			back.Job = &doc.Job
		}
		assert.Equal(t, sent, back)
	}
}

func TestABadRequestIsAnsweredWhereItCanBe(t *testing.T) {
	long := strings.Repeat("r", 129)
	for _, c := range []struct{ message, address, why string }{
		{`{"request_id": "r", "jbo": {}}`, "r", `jbo: unknown field; did you mean "job"?`},
		{`{"request_id": "r", "JOB": {}}`, "r", "JOB: unknown field"},
		{`{"request_id": "r", "tenant": "other", "job": {}}`, "r", "tenant: unknown field"},
		{`{"request_id": "r", "approve": {}}`, "r", "approve: unknown field"},
		{`{"request_id": "r", "job": {}, "job": {}}`, "r", "job: is given twice"},
		{`{"request_id": "r"}`, "r", "exactly one of job, cancel and signal"},
		{`{"request_id": "r", "job": {}, "cancel": "j"}`, "r", "exactly one of job, cancel and signal"},
		{`{"request_id": "r", "cancel": true}`, "r", "cancel: must be a map"},
		{`{"request_id": "r", "cancel": {"id": "j"}}`, "r", "cancel.id: unknown field"},
		{`{"request_id": "r", "signal": {"job_id": "j"}}`, "r", "signal.name: is missing"},
		{`{"request_id": "r", "signal": {"job_id": 1, "name": "n"}}`, "r", "signal.job_id: must be a string"},
		{`{"request_id": "r", "job": {`, "r", "neither one JSON document"},
		{`{"request_id": "r", "job": "` + "\xff" + `"}`, "r", "neither one JSON document"},
		{"{\"request_id\": \"r\",\n“job”: {}}", "r", "line 2: not valid JSON: it holds the curly quote"},
		{`{"request_id": "r", "signal": {"job_id": "j", "name": "n", "payload": {"a": 1, "a": 2}}}`, "r", "a: is already given"},
		{`{"request_id": 42, "job": {}}`, "42", "request_id: must be a string"},
		{`{"request_id": "a.b", "job": {}}`, "a.b", "cannot end a subject"},
		{`{"request_id": "` + long + `", "job": {}}`, long, "cannot end a subject"},
		{"\x82\xa3job" + strings.Repeat("\x91", 100_000) + "\xc0\xaarequest_id\xa1r", "r", "nested more than"},
		{"\x82\xaarequest_id\xa1r\xa3job\xdd\x7f\xff\xff\xff", "r", "declares a length"},
		{"\x82\xaarequest_id\xa1r\xa3job\x81\xa4name\xc4\x01n", "r", "job.name: is binary data"},
	} {
		address, ok := addressOf([]byte(c.message))
		assert.True(t, ok, "%.80q", c.message)
		assert.Equal(t, c.address, address)
		_, err := parse([]byte(c.message))
		require.ErrorContains(t, err, c.why)
		assert.Equal(t, events.Invalid, refusal(err).Code)
	}
}

func TestNoAnswerGoesToWhatIsNoSubject(t *testing.T) {
	for _, id := range []string{"", "*", ">", "a.*", "a.>", "a b", "a\r\nPUB x", ".a", "a.", "a..b", "\x00", strings.Repeat("r", 513), strings.Repeat("a.", 40) + "a"} {
		message, err := json.Marshal(events.ProducerRequest{RequestID: id})
		require.NoError(t, err)
		_, ok := addressOf(message)
		assert.False(t, ok, "%q", id)
	}
	for _, message := range []string{"", "hello", "[]", `{"job": {"request_id": "r"}}`, `{"request_id": ["r"]}`, "\x81\xaarequest_id\xc4\x01r"} {
		_, ok := addressOf([]byte(message))
		assert.False(t, ok, "%q", message)
	}
}

func TestADigestFollowsTheContentAndNotItsEncoding(t *testing.T) {
	digest := func(message string) string { return digestOf([]byte(message)) }
	assert.Equal(t, digest(packedJob), digest(`{"job": {"input": {"count": 3}, "name": "\u006e"}, "request_id": "r"}`))
	assert.NotEqual(t, digest(packedJob), digest(`{"job": {"input": {"count": 4}, "name": "n"}, "request_id": "r"}`))
	assert.NotEqual(t, digest(`{"n": 9007199254740992}`), digest(`{"n": 9007199254740993}`))
	assert.NotEqual(t, digest(`{"cut`), digest(`{"short`))
}

func FuzzRequest(f *testing.F) {
	f.Add([]byte(packedJob))
	f.Add([]byte(`{"request_id": "r", "signal": {"job_id": "j", "name": "paid", "payload": [1]}}`))
	f.Add([]byte(`{"request_id": "r", "cancel": {"job_id": "j"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		digestOf(data)
		address, ok := addressOf(data)
		request, err := parse(data)
		if err != nil {
			require.NotNil(t, refusal(err), "it would be tried for ever: %v", err)
			return
		}
		require.True(t, ok)
		require.Equal(t, address, request.ID)
	})
}
