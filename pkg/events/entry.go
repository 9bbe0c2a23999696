package events

import "time"

// Entry is one message of a job's log. It holds the facts that an event added and where the job
// stands afterwards, so reading a log takes no decisions, and a later release reads it the same way.
type Entry struct {
	// Revision counts the job's entries from 1.
	Revision int       `json:"revision"`
	Time     time.Time `json:"time"`
	// Type names what happened, such as submitted, step_finished or job_timeout.
	Type string `json:"type"`

	Request *Request `json:"request,omitempty"`
	Start   *Start   `json:"start,omitempty"`
	Saved   *Saved   `json:"saved,omitempty"`
	Attempt *Attempt `json:"attempt,omitempty"`
	Release *Release `json:"release,omitempty"`
	Base    *Base    `json:"base,omitempty"`
	Run     *Run     `json:"run,omitempty"`
	Result  *Result  `json:"result,omitempty"`
	Seal    *Seal    `json:"seal,omitempty"`
	Action  *Action  `json:"action,omitempty"`
	Cleanup *Cleanup `json:"cleanup,omitempty"`
	Receipt *Blob    `json:"receipt,omitempty"`

	Activity *Activity `json:"activity,omitempty"`

	Position Position `json:"position"`
}

// Position is where a job stands.
type Position struct {
	Phase Phase `json:"phase"`
	// Turn is the revision at which the present piece of work was set. A report must quote it, which
	// is how repeated, late and stale reports are told from the one that is awaited.
	Turn int `json:"turn"`
	// Due is when the present work may start, after a back-off.
	Due time.Time `json:"due,omitzero"`
	// Outcome is how the job will end, once that is known. A success still fails if a drive cannot then be saved.
	Outcome *Outcome `json:"outcome,omitempty"`

	// Step is the first unfinished one, counting on_create, setup, on_resume and then steps from 0.
	Step int `json:"step"`
	// Check is the first check that has not finished.
	Check int `json:"check,omitempty"`
	// Rerun is a check that is to run again.
	Rerun string `json:"rerun,omitempty"`
	// Failures counts the failed tries of the present command.
	Failures int `json:"failures,omitempty"`
	// Faults counts the attempts that the platform lost.
	Faults int `json:"faults,omitempty"`
	// Uncollected is set while steps have run whose diff and artifacts are still to be taken.
	Uncollected bool `json:"uncollected,omitempty"`
	// Sealed is set while the last seal covers everything that ran.
	Sealed bool `json:"sealed,omitempty"`
	// Approved is set while a reviewer's approval names the last seal.
	Approved bool `json:"approved,omitempty"`
	// Wanted lists the hosts that the present step was denied and a reviewer is asked to grant.
	Wanted []string `json:"wanted,omitempty"`
	// Granted lists the hosts that a reviewer granted the present step.
	Granted []string `json:"granted,omitempty"`
	// Opening is zero for a job with no open step.
	Opening Opening `json:"opening,omitzero"`
	// Saving is the occasion of PhaseSave.
	Saving Save `json:"saving,omitempty"`

	// Place is set while the job is in the queue because no executor could take it at once.
	Place *Place `json:"place,omitempty"`
	// Failover is set from when the job is sent to another region than its own, until it is sent back.
	Failover *Failover `json:"failover,omitempty"`

	Assignment *Assignment `json:"assignment,omitempty"`
	Wait       *Wait       `json:"wait,omitempty"`
	// Acting is the action in hand, with what is known of its present try.
	Acting *Action `json:"acting,omitempty"`
}

// Phase says whose turn it is.
type Phase string

// The phases. All but the last two are work for a service.
const (
	PhaseAcquire Phase = "acquire"
	PhaseSave    Phase = "save"
	PhaseExecute Phase = "execute"
	PhaseSeal    Phase = "seal"
	PhaseAct     Phase = "act"
	PhaseClean   Phase = "clean"
	PhaseReceipt Phase = "receipt"
	PhaseWait    Phase = "wait"
	PhaseDone    Phase = "done"
)

// Assignment is an executor's hold on a job.
type Assignment struct {
	Executor string `json:"executor"`
	Epoch    int    `json:"epoch"`
	Task     Task   `json:"task"`
	// Stop is set once the task is no longer wanted.
	Stop bool `json:"stop,omitempty"`
	// Deadline is when an executor that has not reported is given up, although its lease holds.
	Deadline time.Time `json:"deadline"`
}

// Task is one thing for an executor to do.
type Task struct {
	Kind TaskKind `json:"kind"`
	// Stage, Name and Try are the key of a command.
	Stage Stage     `json:"stage,omitempty"`
	Name  string    `json:"name,omitempty"`
	Try   int       `json:"try,omitempty"`
	Since time.Time `json:"since"`
}

// TaskKind is what an executor can be told.
type TaskKind string

// The kinds of task.
const (
	TaskRun TaskKind = "run"
	// TaskCollect takes the diff and the artifacts.
	TaskCollect TaskKind = "collect"
	// TaskRelease gives up the sandbox.
	TaskRelease TaskKind = "release"
)

// Stage is the list of a job that a command is in.
type Stage string

// The stages.
const (
	StageSetup Stage = "setup"
	StageStep  Stage = "step"
	StageCheck Stage = "check"
)

// Wait describes a job that holds nothing and waits.
type Wait struct {
	For WaitKind `json:"for"`
	// Turn tells this wait from the job's others.
	Turn int `json:"turn"`
	// Step is the step that waits. It is empty for the review before promotion.
	Step string `json:"step,omitempty"`
	Why  string `json:"why"`
	// Hosts are what an approval would add to the step's network.
	Hosts []string  `json:"hosts,omitempty"`
	Until time.Time `json:"until,omitzero"`
}

// WaitKind is what ends a wait.
type WaitKind string

// The kinds of wait.
const (
	ForApproval   WaitKind = "approval"
	ForLock       WaitKind = "lock"
	ForResolution WaitKind = "resolution"
	ForSignal     WaitKind = "signal"
	ForSleep      WaitKind = "sleep"
)

// WaitKinds lists them all.
var WaitKinds = []WaitKind{ForApproval, ForResolution, ForSignal, ForSleep, ForCommand, ForLock}

// Person reports whether only a person can end the wait.
func (k WaitKind) Person() bool { return k == ForApproval || k == ForResolution }
