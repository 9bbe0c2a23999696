package work

import (
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// What follows travels on core NATS and is not stored. Whoever needs an answer asks again.

// AliveSubject reaches any process of a service. It takes and answers nothing.
func AliveSubject(service string) string { return "triplane.alive." + service }

// StopSubject reaches one executor process. It takes the Ref of a job that has ended, to kill what it runs.
func StopSubject(executor string) string { return "triplane.stop." + executor }

// HandBackSubject reaches one executor process. It takes nothing, and has it stop and hand back all its jobs.
func HandBackSubject(executor string) string { return "triplane.handback." + executor }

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
	// Stream is stdout, stderr or PullStream.
	Stream string `json:"stream"`
	Offset int64  `json:"offset"`
	// Wait asks for the answer to be held back, for up to TailWait, until there is something in it.
	Wait bool `json:"wait,omitempty"`
}

// PullStream has no data. It is over once the command has its sandbox, and until then each Chunk comes within
// PullWait, with the progress of its image.
const (
	PullStream = "pull"
	PullWait   = 200 * time.Millisecond
)

// TailWait is the longest that an executor holds an answer back.
const TailWait = 2 * time.Second

// TailSubject reaches one executor process. It takes a Tail, and answers Chunk.
func TailSubject(executor string) string { return "triplane.tail." + executor }

// Chunk is a piece of live output.
type Chunk struct {
	Data []byte `json:"data,omitempty"`
	// Size counts the bytes that the stream has so far.
	Size int64 `json:"size,omitempty"`
	// Pull is set on PullStream, while the image is being pulled.
	Pull *events.Pull `json:"pull,omitempty"`
	// Over says that the executor has no more. Anything further is in the stored log.
	Over bool `json:"over,omitempty"`
}
