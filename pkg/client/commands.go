package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/triplane-run/triplane/pkg/events"
)

// Streams connects a caller to a command of an open job. Each field may be left out.
type Streams struct {
	// Stdin is given to a command that takes input, and its end ends that input. One read of it may outlast the call.
	Stdin io.Reader
	// Stdout and Stderr get the output, byte for byte.
	Stdout, Stderr io.Writer
	// StdoutFrom and StderrFrom are the bytes to start from.
	StdoutFrom, StderrFrom int64
	// Sync holds the command's end back until its status says Saved or RolledBack. Without it, what a command changed
	// in the moments before its executor is lost may be rolled back after its end was reported.
	Sync bool
	// Accepted is called once, before any output, with the command's number for SignalCommand and Resize.
	Accepted func(events.CommandStatus)
}

// Exec runs a program in an open job, and returns once it has ended. A short one takes one request. An exit code is no
// error, and neither is a command that was cut short: the status tells of those. The end of ctx leaves it running.
//
// A key that the caller has used in this job gives that command's output and end again, and runs nothing. It may be empty.
func (c *Client) Exec(ctx context.Context, id, key string, exec events.Exec, streams Streams) (events.CommandStatus, error) {
	exec.Input = exec.Input || streams.Stdin != nil
	body, err := encodeExec(exec)
	if err != nil {
		return events.CommandStatus{}, err
	}
	a := attachment{Client: c, Streams: streams, id: id, follow: true, key: cmp.Or(key, events.NewID()), exec: body}
	return a.run(ctx)
}

// Start returns as soon as a command is stored. Its key is as for Exec.
func (c *Client) Start(ctx context.Context, id, key string, exec events.Exec) (events.CommandStatus, error) {
	body, err := encodeExec(exec)
	if err != nil {
		return events.CommandStatus{}, err
	}
	return decode[events.CommandStatus](c.fetchAs(ctx, http.MethodPost, jobPath(id, "commands"), cmp.Or(key, events.NewID()), body))
}

// encodeExec checks first, because JSON would quietly change text that is not UTF-8.
func encodeExec(exec events.Exec) ([]byte, error) {
	if refusal := (events.Command{Exec: &exec}).Check(); refusal != nil {
		return nil, refusal
	}
	return json.Marshal(exec)
}

// Attach is Exec for a command that was sent earlier. It works after the command, its sandbox or its job has ended too.
func (c *Client) Attach(ctx context.Context, id string, number int, streams Streams) (events.CommandStatus, error) {
	a := attachment{Client: c, Streams: streams, id: id, number: number, follow: true}
	return a.run(ctx)
}

// Poll is Attach that returns with the output that there is. The status has no End while the command runs.
func (c *Client) Poll(ctx context.Context, id string, number int, streams Streams) (events.CommandStatus, error) {
	a := attachment{Client: c, Streams: streams, id: id, number: number}
	return a.run(ctx)
}

// Command returns a command's status as it is logged, which may be a moment behind what Exec or Attach saw.
func (c *Client) Command(ctx context.Context, id string, number int) (events.CommandStatus, error) {
	return get[events.CommandStatus](ctx, c, commandPath(id, number))
}

// Commands returns all of an open job's commands, in order.
func (c *Client) Commands(ctx context.Context, id string) ([]events.CommandStatus, error) {
	all := []events.CommandStatus{}
	for {
		page, err := get[[]events.CommandStatus](ctx, c, jobPath(id, "commands")+"?after="+strconv.Itoa(len(all)))
		if err != nil || len(page) == 0 {
			return all, err
		}
		all = append(all, page...)
	}
}

func commandPath(id string, number int, parts ...string) string {
	return jobPath(id, append([]string{"commands", strconv.Itoa(number)}, parts...)...)
}

// attachment follows one command. After a cut it goes on where it was.
type attachment struct {
	*Client
	Streams
	id     string
	follow bool
	// key and exec are what to send, while the command has no number.
	key    string
	exec   []byte
	number int
	// status is the latest that was heard.
	status events.CommandStatus
	// fail ends the call.
	fail context.CancelCauseFunc
}

func (a *attachment) run(ctx context.Context) (events.CommandStatus, error) {
	ctx, a.fail = context.WithCancelCause(ctx)
	defer a.fail(nil)
	err := a.persist(ctx, func(progress func()) error {
		response, err := a.ask(ctx)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if !holds(response, "application/x-ndjson") {
			return a.foreignStream()
		}
		for lines := json.NewDecoder(response.Body); ; {
			var line events.Output
			if err := lines.Decode(&line); err != nil {
				return err
			}
			if err := a.take(ctx, line); err != nil {
				return Permanent(err)
			}
			if line.Last {
				_, _ = io.Copy(io.Discard, response.Body) // so that the connection serves the next command
				return nil
			}
			progress()
		}
	})
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return a.status, err
}

func (a *attachment) ask(ctx context.Context) (*http.Response, error) {
	query := fmt.Sprintf("?follow=%t&sync=%t", a.follow, a.Sync)
	if a.exec != nil && a.number == 0 {
		if a.StdoutFrom != 0 || a.StderrFrom != 0 {
			return nil, Permanent(errors.New("a new command's output starts at 0: use Attach for an offset"))
		}
		return a.send(ctx, http.MethodPost, jobPath(a.id, "commands")+query, a.key, bytes.NewReader(a.exec))
	}
	query += fmt.Sprintf("&stdout=%d&stderr=%d", a.StdoutFrom, a.StderrFrom)
	return a.send(ctx, http.MethodGet, commandPath(a.id, a.number, "output")+query, "", nil)
}

func (a *attachment) take(ctx context.Context, line events.Output) error {
	if line.Command != nil {
		first := a.status.Number == 0
		a.status, a.number = *line.Command, line.Command.Number
		if first {
			a.begin(ctx)
		}
	}
	if err := pass(a.Stdout, line.Stdout, &a.StdoutFrom); err != nil {
		return err
	}
	return pass(a.Stderr, line.Stderr, &a.StderrFrom)
}

func (a *attachment) begin(ctx context.Context) {
	if a.Accepted != nil {
		a.Accepted(a.status)
	}
	if a.Stdin == nil || a.status.End != nil {
		return
	}
	go func(number int) {
		// A command that is sent again is given its input from the start, and takes only what it has not had.
		if err := a.feed(ctx, a.id, number, a.Stdin, a.exec == nil); err != nil {
			a.fail(err)
		}
	}(a.number)
}

func pass(w io.Writer, data []byte, offset *int64) (err error) {
	if *offset += int64(len(data)); w != nil && len(data) > 0 {
		_, err = w.Write(data)
	}
	return err
}
