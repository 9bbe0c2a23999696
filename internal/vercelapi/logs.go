package vercelapi

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Run starts a command as Start does, and follows it as Follow does, in one request if nothing is cut. The end of
// ctx does not end the command: with any error, the Command has an ID if it is known to have started.
func (v *VM) Run(ctx context.Context, cmd CommandRequest, stdout, stderr io.Writer) (Command, error) {
	r := post(v.path+"/cmd", struct {
		CommandRequest
		Wait bool `json:"wait"`
		Logs bool `json:"logs"`
	}{cmd.filled(), true, true})
	var live *stream
	out := &output{stdout: replay{to: stdout}, stderr: replay{to: stderr}}
	started, err := v.start(ctx, cmd, func() (Command, error) {
		s, err := v.open(ctx, r)
		if err != nil {
			return Command{}, err
		}
		first, err := s.untilCommand(out)
		if err != nil {
			s.Close()
			return Command{}, unended(err)
		}
		live = s
		return first, nil
	})
	if err != nil {
		return started, err
	}
	if live != nil {
		ended, err := live.untilCommand(out)
		live.Close()
		if err == nil && ended.ExitCode != nil {
			return ended, nil
		}
		if again, _ := passing(unended(err)); err != nil && !again {
			return started, err
		}
	}
	ended, err := v.follow(ctx, started.ID, out)
	if err != nil {
		return started, err
	}
	return ended, nil
}

// Follow writes all of a command's output, from its start and each byte once, and returns the command with its
// exit code. Vercel carries output as text, so bytes that are no UTF-8 do not survive. A writer may be nil, and
// its error is returned as it is.
func (v *VM) Follow(ctx context.Context, id string, stdout, stderr io.Writer) (Command, error) {
	return v.follow(ctx, id, &output{stdout: replay{to: stdout}, stderr: replay{to: stderr}})
}

// follow cannot tell the end of the output from a stream that was closed early, since nothing marks it. So it is
// done only when a stream that began after the exit has ended with nothing new, and nothing missing.
func (v *VM) follow(ctx context.Context, id string, out *output) (state Command, err error) {
	err = v.client.persist(ctx, func() (moved bool, err error) {
		before := out.delivered()
		err = v.attach(ctx, id, out)
		moved = out.delivered() > before
		if err == nil && state.ExitCode == nil {
			if state, err = v.Command(ctx, id); err == nil && state.ExitCode != nil {
				before = out.delivered()
				err = v.attach(ctx, id, out)
			}
		}
		switch again, _ := passing(err); {
		case err == nil && (state.ExitCode == nil || out.delivered() > before || out.behind()):
			err = lost{errors.New("a command's output was cut")}
		case again && state.ExitCode == nil:
			// A command that prints nothing shows no progress, but may be well.
			now, checkErr := once[commandReply](ctx, v.client, get(v.command(id, ""), nil))
			state, moved = now.Command, moved || checkErr == nil
		}
		return moved || out.delivered() > before, err
	})
	return state, err
}

// attach reads one stream of output to its end.
func (v *VM) attach(ctx context.Context, id string, out *output) error {
	s, err := v.open(ctx, get(v.command(id, "/logs"), nil))
	if err != nil {
		return err
	}
	defer s.Close()
	out.stdout.rewind()
	out.stderr.rewind()
	for err == nil {
		_, err = s.untilCommand(out)
	}
	if errors.Is(err, errEnd) {
		return nil
	}
	return err
}

// persist is retry for calls that last. Only failures in a row count, and a try that moved on, or was held open
// for a while, starts the count anew.
func (c *Client) persist(ctx context.Context, try func() (moved bool, err error)) error {
	const held = 10 * time.Second
	for failures := 1; ; failures++ {
		began := time.Now()
		moved, err := try()
		if err == nil {
			return nil
		}
		if moved || time.Since(began) > held {
			failures = 1
		}
		if err := c.backOff(ctx, failures, err); err != nil {
			return err
		}
	}
}

type output struct{ stdout, stderr replay }

func (o *output) delivered() int64 { return o.stdout.delivered + o.stderr.delivered }

// behind reports whether the last stream ended before what an earlier one had given.
func (o *output) behind() bool { return o.stdout.at+o.stderr.at < o.delivered() }

// stream is an answer in NDJSON.
type stream struct {
	io.Closer
	lines *bufio.Scanner
}

func (v *VM) open(ctx context.Context, r request) (*stream, error) {
	resp, err := v.client.send(ctx, r)
	if err != nil {
		return nil, err
	}
	return newStream(resp)
}

func newStream(resp *http.Response) (*stream, error) {
	if err := expect(resp, "application/x-ndjson"); err != nil {
		resp.Body.Close()
		return nil, err
	}
	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(nil, largestJSON)
	return &stream{resp.Body, lines}, nil
}

var errEnd = errors.New("the stream from Vercel ended early")

// unended is for where a stream must not end yet.
func unended(err error) error {
	if errors.Is(err, errEnd) {
		return lost{err}
	}
	return err
}

// untilCommand passes output on, up to a line that describes the command, or errEnd.
func (s *stream) untilCommand(out *output) (Command, error) {
	for s.lines.Scan() {
		if len(s.lines.Bytes()) == 0 {
			continue
		}
		var line struct {
			Command *Command        `json:"command"`
			Stream  string          `json:"stream"`
			Data    json.RawMessage `json:"data"`
		}
		if err := json.Unmarshal(s.lines.Bytes(), &line); err != nil {
			return Command{}, lost{fmt.Errorf("read a stream from Vercel: %w", err)}
		}
		if line.Command != nil {
			return *line.Command, nil
		}
		if err := out.take(line.Stream, line.Data); err != nil {
			return Command{}, err
		}
	}
	if err := s.lines.Err(); err != nil {
		return Command{}, lost{fmt.Errorf("read a stream from Vercel: %w", err)}
	}
	return Command{}, errEnd
}

func (o *output) take(kind string, data json.RawMessage) error {
	to := &o.stdout
	switch kind {
	case "stdout":
	case "stderr":
		to = &o.stderr
	case "error":
		var p problem
		_ = json.Unmarshal(data, &p) // it is an error, whatever it says
		return &Error{Code: p.Code, Message: p.Message}
	default:
		return nil
	}
	var text string
	if err := json.Unmarshal(data, &text); err != nil {
		return lost{fmt.Errorf("read a stream from Vercel: %w", err)}
	}
	_, err := to.Write([]byte(text))
	return err
}
