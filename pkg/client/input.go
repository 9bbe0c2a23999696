package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/triplane-run/triplane/pkg/events"
)

// Input adds to the input of a command that the caller sent, and with end ends it. It blocks while the command
// does not read.
func (c *Client) Input(ctx context.Context, id string, number int, data []byte, end bool) error {
	offset, err := c.inputSoFar(ctx, id, number)
	if err != nil {
		return err
	}
	return c.inputAt(ctx, id, number, offset, data, end)
}

func (c *Client) inputSoFar(ctx context.Context, id string, number int) (int64, error) {
	taken, err := decode[events.InputTaken](c.fetch(ctx, http.MethodPost, commandPath(id, number, "input"), nil))
	return taken.Offset, err
}

func (c *Client) inputAt(ctx context.Context, id string, number int, offset int64, data []byte, end bool) error {
	_, err := c.fetch(ctx, http.MethodPost, commandPath(id, number, "input")+fmt.Sprintf("?offset=%d&end=%t", offset, end), data)
	return err
}

// Feed gives a command r as the whole of its input, and may be repeated. A command need not read all of it.
func (c *Client) Feed(ctx context.Context, id string, number int, r io.Reader) error {
	return c.feed(ctx, id, number, r, false)
}

// feed is Feed or, with more, gives r as the rest of the input.
func (c *Client) feed(ctx context.Context, id string, number int, r io.Reader, more bool) (err error) {
	defer func() {
		if refusal, ok := errors.AsType[*events.Error](err); ok && refusal.Code == events.Conflict {
			err = nil // it has ended, or closed its input
		}
	}()
	var offset int64
	if more {
		if offset, err = c.inputSoFar(ctx, id, number); err != nil {
			return err
		}
	}
	for piece := make([]byte, 256<<10); ; {
		n, err := r.Read(piece)
		end := errors.Is(err, io.EOF)
		if err != nil && !end {
			return err
		}
		if err := c.inputAt(ctx, id, number, offset, piece[:n], end); err != nil || end {
			return err
		}
		offset += int64(n)
	}
}

// SignalCommand sends a signal, named like TERM, to a command's process group.
func (c *Client) SignalCommand(ctx context.Context, id string, number int, name string) error {
	return tell(ctx, c, commandPath(id, number, "signal"), events.CommandSignal{Name: name})
}

// Resize changes the size of a command's terminal.
func (c *Client) Resize(ctx context.Context, id string, number int, size events.Window) error {
	return tell(ctx, c, commandPath(id, number, "resize"), size)
}

// tell posts a document that has no answer.
func tell[Body any](ctx context.Context, c *Client, path string, body Body) error {
	text, err := json.Marshal(body)
	if err == nil {
		_, err = c.fetch(ctx, http.MethodPost, path, text)
	}
	return err
}
