package work

import (
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// CommandSubject reaches a scheduler by core NATS, which spares a command the inbox's write. It takes a Direct,
// and answers a Verdict. The caller asks again until it has one.
const CommandSubject = "triplane.command"

// Direct is a request with a Command.
type Direct struct {
	Job     events.Ref     `json:"job"`
	Request events.Request `json:"request"`
}

// Activity is what an executor reports while it has an open step. It sends the next only once the last is logged.
type Activity struct {
	Executor string `json:"executor"`
	// Serial is one more than the job's Heard.
	Serial     int                 `json:"serial"`
	Ends       []events.CommandEnd `json:"ends,omitempty"`
	Checkpoint *events.Checkpoint  `json:"checkpoint,omitempty"`
	// Base is what the checkpoints lie on. It must be logged with the first, since the executor may be lost before it reports.
	Base *events.Base `json:"base,omitempty"`
	// Resumed is a step of on_resume that has ended.
	Resumed *events.Run `json:"resumed,omitempty"`
}

// Hook is a step of on_resume, and the number of its next try.
type Hook struct {
	Step contract.Step `json:"step"`
	Try  int           `json:"try"`
}

// BriefSubject reaches one executor process. It takes a Brief.
func BriefSubject(executor string) string { return "triplane.brief." + executor }

// Brief is all that is wanted of an open step just now. One is sent after every event and every timer, so the
// latest makes up for any that were missed.
type Brief struct {
	Job      events.Ref `json:"job"`
	Turn     int        `json:"turn"`
	Revision int        `json:"revision"`
	// Sent counts the job's commands, and Commands are those whose end is not logged.
	Sent     int                    `json:"sent"`
	Commands []events.CommandStatus `json:"commands,omitempty"`
	Network  []events.NetworkChange `json:"network,omitempty"`
	Opening  events.Opening         `json:"opening,omitzero"`
}

// WatchSubject reaches one executor process. It takes a Watch, and answers Seen.
func WatchSubject(executor string) string { return "triplane.open." + executor + ".watch" }

// Watch asks for a command's output from two offsets. A negative offset asks for none of that stream.
type Watch struct {
	Job    events.Ref `json:"job"`
	Number int        `json:"number"`
	Stdout int64      `json:"stdout"`
	Stderr int64      `json:"stderr"`
	// Wait asks for the answer to be held back, for up to TailWait, until there is output or an end.
	Wait bool `json:"wait,omitempty"`
}

// Seen answers a Watch.
type Seen struct {
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
	// End comes with the last of the output. It need not be logged yet.
	End *events.CommandEnd `json:"end,omitempty"`
	// Gone says that the executor does not have the command. The log has its end, or soon says who has it.
	Gone bool `json:"gone,omitempty"`
}

// InputSubject reaches one executor process. It takes an Input, and answers Taken.
func InputSubject(executor string) string { return "triplane.open." + executor + ".input" }

// MaxInput bounds Input.Data.
const MaxInput = 256 << 10

// Input is something for a running command. Only the command's sender may give it Data or End it.
type Input struct {
	Job    events.Ref `json:"job"`
	Number int        `json:"number"`
	By     string     `json:"by"`
	// Offset is where Data starts in the command's input, so what is sent twice is taken once. A negative one appends.
	Offset int64  `json:"offset"`
	Data   []byte `json:"data,omitempty"`
	// End ends the input after Data.
	End    bool           `json:"end,omitempty"`
	Signal string         `json:"signal,omitempty"`
	Resize *events.Window `json:"resize,omitempty"`
}

// Taken answers an Input.
type Taken struct {
	// Offset counts the bytes of input that the command has been given.
	Offset int64 `json:"offset"`
	// Again says that nothing was taken within TailWait: the command has not started, or does not read.
	Again   bool          `json:"again,omitempty"`
	Refusal *events.Error `json:"refusal,omitempty"`
	// Gone is as in Seen.
	Gone bool `json:"gone,omitempty"`
}

// SettleSubject reaches one executor process. It takes a Settle, and answers Settled.
func SettleSubject(executor string) string { return "triplane.open." + executor + ".settle" }

// Settle waits, for up to TailWait, until the network of a revision is in force, and a command is saved.
type Settle struct {
	Job      events.Ref `json:"job"`
	Revision int        `json:"revision,omitempty"`
	// Save is the number of a command that has ended. Its end and a checkpoint after it are logged at once.
	Save int `json:"save,omitempty"`
}

// Settled answers a Settle. With neither field, the caller asks again.
type Settled struct {
	Done bool `json:"done,omitempty"`
	// Gone says that the executor has no sandbox for the step. The log says what became of it.
	Gone bool `json:"gone,omitempty"`
}
