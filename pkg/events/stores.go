package events

import "time"

// Stores says where a job's files lie. The zero value is the data directory.
type Stores struct {
	// Blobs names the store of the job's inputs and checkpoints, and of its logs until they are sealed.
	Blobs       string `json:"blobs,omitempty"`
	BlobsRegion string `json:"blobs_region,omitempty"`
	// Evidence names the destination of all that is sealed.
	Evidence        string   `json:"evidence,omitempty"`
	EvidenceRegions []string `json:"evidence_regions,omitempty"`
}

// Custody records a decision about a job's evidence. Such records are never changed or removed.
type Custody struct {
	// Job is the job's id.
	Job   string       `json:"job"`
	Event CustodyEvent `json:"event"`
	// By is the caller, as intake authenticated them. An expiry or a renewal has none.
	By     string    `json:"by,omitempty"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason,omitempty"`
}

// CustodyEvent is what was decided.
type CustodyEvent string

// What can be decided. Evidence that is held does not expire, and nor does its job's log.
const (
	EvidenceHeld     CustodyEvent = "held"
	EvidenceReleased CustodyEvent = "released"
	EvidenceExpired  CustodyEvent = "expired"
	// EvidenceRenewed says that a job which had ended before is adding evidence, as after a restore.
	EvidenceRenewed CustodyEvent = "renewed"
)

// Hold asks for a job's evidence to be held, which needs a reason, or released.
type Hold struct {
	Reason string `json:"reason,omitempty"`
}
