package work

import "github.com/triplane-run/triplane/pkg/events"

// SetupCacheSubject reaches a scheduler, by core NATS. It takes a SetupQuestion, and answers SetupAnswer. The
// scheduler works out the key from the job's log, so that no executor names an entry.
const SetupCacheSubject = "triplane.setup"

// SetupQuestion asks for the result of the setup command that a job is at or, once its setup is logged as
// finished, for that to be kept.
type SetupQuestion struct {
	Job events.Ref `json:"job"`
	// Files is as in events.CacheUse.
	Files string `json:"files,omitempty"`
}

// SetupAnswer is empty if the command must run.
type SetupAnswer struct {
	Hit *events.CacheHit `json:"hit,omitempty"`
	// Checkpoint is what the command left. It is now among the job's own.
	Checkpoint events.Blob `json:"checkpoint,omitzero"`
}
