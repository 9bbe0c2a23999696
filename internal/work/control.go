package work

import "github.com/triplane-run/triplane/pkg/events"

// What follows travels on core NATS and is not stored. Whoever needs an answer asks again.

// Stop tells an executor to kill what it runs for a job under that epoch.
type Stop struct {
	Job   events.Ref `json:"job"`
	Epoch int        `json:"epoch"`
}

// StopSubject reaches one executor process.
func StopSubject(executor string) string { return "triplane.stop." + executor }

// SweepSubject reaches whichever executor now runs on a host. It takes a job's Ref, and answers Swept.
func SweepSubject(host string) string { return "triplane.sweep." + host }

// Swept confirms, by an empty Problem, that nothing of a job is left on a host.
type Swept struct {
	Problem string `json:"problem,omitempty"`
}

// Tail asks for a command's output from an offset. The reader sets the pace, so a slow one loses
// nothing and holds nothing up.
type Tail struct {
	Job  events.Ref `json:"job"`
	Name string     `json:"name"`
	Try  int        `json:"try"`
	// Stream is stdout or stderr.
	Stream string `json:"stream"`
	Offset int64  `json:"offset"`
	// Wait asks for the answer to be held back, for a while, until there is something in it.
	Wait bool `json:"wait,omitempty"`
}

// TailSubject reaches one executor process. It takes a Tail, and answers Chunk.
func TailSubject(executor string) string { return "triplane.tail." + executor }

// Chunk is a piece of live output.
type Chunk struct {
	Data []byte `json:"data,omitempty"`
	// Over says that the executor has no more. Anything further is in the stored log.
	Over bool `json:"over,omitempty"`
}
