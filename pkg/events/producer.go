package events

import (
	"encoding/json"

	"github.com/triplane-run/triplane/internal/lazy"
	"github.com/triplane-run/triplane/pkg/contract"
)

// ProducerRequest is what a producer publishes to its tenant's submit subject, as JSON or as the same map
// in msgpack, with no envelope. It has exactly one of Job, Cancel and Signal.
type ProducerRequest struct {
	// RequestID is the producer's own choice. It names the reply, and makes sending the request twice harmless.
	RequestID string `json:"request_id"`
	// Job has no local paths. It may also be given as the text of a job file.
	Job *contract.Job `json:"job,omitempty"`
	// Cancel may also be given as the job's id alone.
	Cancel *CancelJob `json:"cancel,omitempty"`
	Signal *SignalJob `json:"signal,omitempty"`
}

// CancelJob stops a job.
type CancelJob struct {
	JobID   string `json:"job_id"`
	Comment string `json:"comment,omitempty"`
}

// SignalJob ends a job's wait_for step, and may arrive before the job gets there.
type SignalJob struct {
	JobID   string          `json:"job_id"`
	Name    string          `json:"name"`
	Payload json.RawMessage `json:"payload,omitempty"`
}

// Reply is the answer to a producer's request. It is always JSON, and has either JobID or Error.
type Reply struct {
	RequestID string `json:"request_id"`
	// JobID is the job that was submitted, cancelled or signalled.
	JobID string `json:"job_id,omitempty"`
	Error *Error `json:"error,omitempty"`
}

// SubmitSubject takes a tenant's requests.
func SubmitSubject(tenant string) string { return "triplane.submit." + tenant }

// ReplySubject carries the answer to a request, and keeps the first.
func ReplySubject(tenant, requestID string) string {
	return "triplane.reply." + tenant + "." + requestID
}

// ConflictSubject keeps the refusal of a request whose id another request had taken.
func ConflictSubject(tenant, requestID string) string {
	return ReplySubject(tenant, requestID) + ".conflict"
}

// StatusSubjects matches the status subject of each of a tenant's jobs.
func StatusSubjects(tenant string) string { return Ref{Tenant: tenant, ID: "*"}.StatusSubject() }

var requestIDForm = lazy.Regexp(`^[A-Za-z0-9_:=@+/-]{1,128}$`)

// ValidRequestID reports whether s has the form of a producer's request id, and so is one token of a subject.
func ValidRequestID(s string) bool { return requestIDForm().MatchString(s) }
