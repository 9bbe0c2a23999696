package events

import "time"

// StatusChange is a line of the stream of a tenant's statuses.
type StatusChange struct {
	// Sequence is where to go on after a cut.
	Sequence uint64 `json:"sequence"`
	// Status is absent from the first line, and from those that only show that the stream is alive.
	Status *Status `json:"status,omitempty"`
}

// Overview counts a tenant's jobs.
type Overview struct {
	// Queued, Running and Waiting are those in each state now. Running includes those that are finishing.
	Queued  int `json:"queued"`
	Running int `json:"running"`
	Waiting int `json:"waiting"`
	// Queue divides the queued ones by what they lack, the largest group first.
	Queue []Backlog `json:"queue"`
	// Ended has those that ended in the whole window, and Periods divides it evenly, oldest first.
	Ended   Period   `json:"ended"`
	Periods []Period `json:"periods"`
	// IncompleteBefore is set if jobs that ended before it are left out, because they are too many or their archive is lost.
	IncompleteBefore time.Time `json:"incomplete_before,omitzero"`
}

// Backlog is the jobs that are queued for one reason.
type Backlog struct {
	// Reason is empty for those that no scheduler has yet tried to place.
	Reason Reason `json:"reason"`
	Jobs   int    `json:"jobs"`
	// Oldest is the one that was submitted first, at Since.
	Oldest string    `json:"oldest"`
	Since  time.Time `json:"since"`
}

// Period counts the jobs that ended from Start until before End.
type Period struct {
	Start     time.Time `json:"start"`
	End       time.Time `json:"end"`
	Succeeded int       `json:"succeeded"`
	// Failed includes those that timed out, and Stopped is those that were cancelled or rejected.
	Failed  int `json:"failed"`
	Stopped int `json:"stopped"`
	// Latency is from submission to receipt, waits included. Queueing is over each status's QueuedMS.
	Latency  *Quantiles `json:"latency,omitempty"`
	Queueing *Quantiles `json:"queueing,omitempty"`
}

// Quantiles describes some durations, by nearest rank.
type Quantiles struct {
	MedianMS int64 `json:"median_ms"`
	P95MS    int64 `json:"p95_ms"`
}
