package events

// Output is one line of a command's output, as HTTP carries it.
type Output struct {
	// Command is in the first line, and in the last.
	Command *CommandStatus `json:"command,omitempty"`
	// Stdout and Stderr go on from the line before.
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
	// Last marks the end of the answer. Without it, the answer was cut.
	Last bool `json:"last,omitempty"`
}

// InputTaken says how far a command's input has come.
type InputTaken struct {
	// Offset counts the bytes that the command has been given.
	Offset int64 `json:"offset"`
}

// CommandSignal is for a running command's process group.
type CommandSignal struct {
	// Name is written like TERM or SIGTERM.
	Name string `json:"name"`
}

// Ready reports whether the job has come to its open step, and that still takes commands.
func (s Status) Ready() bool {
	return s.Open != nil && !s.Open.Closed && (s.Open.Live || s.WaitingFor == ForCommand)
}
