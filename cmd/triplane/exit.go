package main

import (
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// exit is an error that has been explained already, and only sets the exit code.
type exit int

func (e exit) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

const (
	exitFailed      exit = 1
	exitRefused     exit = 2
	exitWaiting     exit = 3
	exitTimeout     exit = 124
	exitOurFault    exit = 125
	exitInterrupted exit = 130
	exitBrokenPipe  exit = 141
)

// exitOf is the exit code of a command that waited for a job.
func exitOf(status events.Status) error {
	switch {
	case status.State == events.Succeeded:
		return nil
	case status.State.Final():
		return exitFailed
	default:
		return exitWaiting
	}
}

func invalid(format string, args ...any) error { return events.Refuse(events.Invalid, format, args...) }

// asInput blames an error on what the user gave.
func asInput(err error) error {
	if err == nil {
		return nil
	}
	problems, _ := errors.AsType[contract.Problems](err)
	return &events.Error{Code: events.Invalid, Message: err.Error(), Problems: problems}
}

// noteStart lets finish tell a mistake in the arguments from a failure of the command.
func (c *cli) noteStart(command *cobra.Command) {
	if run := command.RunE; run != nil {
		command.RunE = func(command *cobra.Command, args []string) error {
			c.started = true
			return run(command, args)
		}
	}
}

// finish reports an error, and returns the exit code.
func (c *cli) finish(command *cobra.Command, err error) int {
	c.screen.Doing("")
	if c.session != nil {
		c.session.Close()
	}
	if code, ok := errors.AsType[exit](err); ok || err == nil {
		return int(code)
	}

	if !c.started {
		err = misuse(command, err)
		c.json = c.json || asksForJSON(os.Args[1:])
	}
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown && c.server != "" {
		err = fmt.Errorf("%w\nif the server has a private CA, name its certificate with --ca-file or TRIPLANE_CA_FILE", err)
	}
	refusal, ok := errors.AsType[*events.Error](err)
	if !ok {
		refusal = &events.Error{Code: events.Unavailable, Message: err.Error()}
	}
	for line := range strings.Lines(refusal.Message) {
		c.screen.Say(view.Red, "triplane: %s", strings.TrimSpace(line))
	}
	if c.json && !c.printed {
		_ = c.print(struct { // there is nowhere left to report a failure
			Error *events.Error `json:"error"`
		}{refusal}, nil)
	}
	switch {
	case refusal.Code != events.Unavailable && refusal.Code != events.Damaged:
		return int(exitRefused)
	case c.waits:
		return int(exitOurFault)
	default:
		return int(exitFailed)
	}
}
