// Package work holds the messages between the scheduler and its workers.
package work

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Item offers one turn of a job to the service that handles its phase.
type Item struct {
	Job   events.Ref   `json:"job"`
	Phase events.Phase `json:"phase"`
	Turn  int          `json:"turn"`
	// Submission is for executors, which do not read the log.
	Submission *events.Submission `json:"submission,omitempty"`
	// Driver is the one that the scheduler chose, when it offers the item to an executor.
	Driver string `json:"driver,omitempty"`
	// Log is set for a worker who is handed the item.
	Log *Log `json:"log,omitempty"`
}

// Log is a job's, as a scheduler has stored it. It spares whoever gets it a request for each entry.
type Log struct {
	// Entries are as they are stored.
	Entries [][]byte `json:"entries"`
	// Sequence is that of the last.
	Sequence uint64 `json:"sequence"`
}

// Subject is the item's own, so that offering it again while it is queued adds nothing.
func (i Item) Subject() string { return fmt.Sprintf("triplane.work.%s.%s.%d", i.Phase, i.Job, i.Turn) }

// Report is what a worker did with a turn. Exactly one of its pointers is set. Reports travel apart
// from requests, so no worker can send an approval.
type Report struct {
	Turn     int             `json:"turn"`
	Claim    *events.Attempt `json:"claim,omitempty"`
	Progress *Progress       `json:"progress,omitempty"`
	Activity *Activity       `json:"activity,omitempty"`
	Seal     *events.Seal    `json:"seal,omitempty"`
	Action   *events.Action  `json:"action,omitempty"`
	Cleanup  *events.Cleanup `json:"cleanup,omitempty"`
	Receipt  *events.Blob    `json:"receipt,omitempty"`
	Acquired *Acquired       `json:"acquired,omitempty"`
	Saved    *events.Saved   `json:"saved,omitempty"`
}

// Acquired is what came of a try to take hold of what a job needs. Exactly one field is set.
type Acquired struct {
	Start   *events.Start   `json:"start,omitempty"`
	Failure *events.Failure `json:"failure,omitempty"`
	// Held says what another job has.
	Held string `json:"held,omitempty"`
}

// Progress is how an executor's task went. With no Run, Result, Failure or Fault, the executor hands
// the job back.
type Progress struct {
	Executor string         `json:"executor"`
	Base     *events.Base   `json:"base,omitempty"`
	Run      *events.Run    `json:"run,omitempty"`
	Result   *events.Result `json:"result,omitempty"`
	// Failure is the job's own doing, and ends it. Fault is the platform's, and costs an attempt.
	Failure *events.Failure `json:"failure,omitempty"`
	Fault   *events.Failure `json:"fault,omitempty"`
	// Clear says that the executor holds no sandbox and no grant for the job.
	Clear bool `json:"clear"`
	// Leaving says that the executor takes no further task.
	Leaving bool `json:"leaving,omitempty"`
	// Layers is what Lasting says of the executor's order. The next need not repeat those.
	Layers int `json:"layers,omitempty"`
}

// Trouble is what went wrong, if anything did.
func (p *Progress) Trouble() error {
	if failure := cmp.Or(p.Fault, p.Failure, cmp.Or(p.Run, &events.Run{}).Failure); failure != nil {
		return failure
	}
	return nil
}

// NetworkPart names, in a job's bucket, the nth piece of a network log that is stored while its command runs.
func NetworkPart(step string, try, n int) string {
	return fmt.Sprintf("network.%s.%d.%d", step, try, n)
}

// Verdict is the scheduler's answer to a request or a report. It is sent once the event is logged and,
// for a request, the status published.
type Verdict struct {
	Refusal *events.Error `json:"refusal,omitempty"`
	// Order is an executor's next task. Without one, the job is no longer that executor's.
	Order *Order `json:"order,omitempty"`
	// Proceed tells the sender of an intent, or of activity, that it is in the log.
	Proceed bool `json:"proceed,omitempty"`
	// Command answers a request with one. Executor is set if one has the open step just now.
	Command  *events.CommandStatus `json:"command,omitempty"`
	Executor string                `json:"executor,omitempty"`
	// Log answers a submission.
	Log *Log `json:"log,omitempty"`
}

// Order is a task, and all that an executor needs to do it from nothing.
type Order struct {
	Turn       int               `json:"turn"`
	Assignment events.Assignment `json:"assignment"`
	// Base pins a remote source to the commit that an earlier attempt found.
	Base *events.Base `json:"base,omitempty"`
	// Step is the command to run.
	Step contract.Step `json:"step"`
	// Setup and Steps are the layers over the base. For a check, Steps is the patch and the artifacts.
	Setup []events.Blob `json:"setup,omitempty"`
	Steps []events.Blob `json:"steps,omitempty"`
	// Omitted counts the first of Steps that are left out, since the executor has them from its last order.
	Omitted int `json:"omitted,omitempty"`
	// Drives are mounted. UnderDrives are those of Setup and Steps that were made without them.
	Drives      []events.MountedDrive `json:"drives,omitempty"`
	UnderDrives []events.Blob         `json:"under_drives,omitempty"`
	// Inherited counts the first of Steps that come from a snapshot. A box that ran setup lacks them.
	Inherited int `json:"inherited,omitempty"`
	// Shared counts the first of Setup whose files a step may change too. The diff then has both changes.
	Shared int `json:"shared,omitempty"`
	// Replies are what earlier wait_for and action steps received.
	Replies map[string]json.RawMessage `json:"replies,omitempty"`
	// Granted lists the hosts that a reviewer added to this command's network.
	Granted []string `json:"granted,omitempty"`
	// Whole asks for a checkpoint of every writable path. Otherwise only the workspace is of any use.
	Whole bool `json:"whole,omitempty"`
	// Brief is set for an open step. Own counts the last of Steps that the step made itself.
	Brief *Brief `json:"brief,omitempty"`
	Own   int    `json:"own,omitempty"`
	// OnResume is what to run in an open step's sandbox before any command.
	OnResume []Hook `json:"on_resume,omitempty"`
}
