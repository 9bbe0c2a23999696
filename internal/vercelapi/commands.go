package vercelapi

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

type commandReply struct {
	Command Command `json:"command"`
}

func (v *VM) command(id, action string) string { return v.path + "/cmd/" + url.PathEscape(id) + action }

// Start starts a command, and does not wait for it. After a try whose outcome is unknown it looks for the command
// before it sends it again. A request that is still on its way then would escape that look, so a command that must
// never run twice also takes a lock of its own in the guest.
func (v *VM) Start(ctx context.Context, cmd CommandRequest) (Command, error) {
	return v.start(ctx, cmd, func() (Command, error) {
		reply, err := once[commandReply](ctx, v.client, post(v.path+"/cmd", cmd.filled()))
		return reply.Command, err
	})
}

// filled has no null in it.
func (cmd CommandRequest) filled() CommandRequest {
	if cmd.Args == nil {
		cmd.Args = []string{}
	}
	if cmd.Env == nil {
		cmd.Env = map[string]string{}
	}
	return cmd
}

func (v *VM) start(ctx context.Context, cmd CommandRequest, send func() (Command, error)) (Command, error) {
	// The list of commands shows no more than their argv, so those that share one start in turn.
	release, err := v.turn(ctx, strings.Join(append([]string{cmd.Command}, cmd.Args...), "\x00"))
	if err != nil {
		return Command{}, err
	}
	defer release()
	started, err := retry(ctx, v.client, func(doubt bool) (Command, error) {
		if doubt {
			if found, err := v.unclaimed(ctx, cmd); err != nil || found.ID != "" {
				return found, err
			}
		}
		return send()
	})
	if err == nil {
		v.mu.Lock()
		v.started[started.ID] = true
		v.mu.Unlock()
	}
	return started, err
}

func (v *VM) turn(ctx context.Context, argv string) (release func(), err error) {
	for {
		v.mu.Lock()
		other, busy := v.starting[argv]
		if !busy {
			break
		}
		v.mu.Unlock()
		select {
		case <-other:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	defer v.mu.Unlock()
	done := make(chan struct{})
	v.starting[argv] = done
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		delete(v.starting, argv)
		close(done)
	}, nil
}

// unclaimed returns the newest command like this one that no start has returned, or none.
func (v *VM) unclaimed(ctx context.Context, cmd CommandRequest) (Command, error) {
	all, err := v.Commands(ctx)
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, other := range all {
		if other.Name == cmd.Command && slices.Equal(other.Args, cmd.Args) && !v.started[other.ID] {
			return other, nil
		}
	}
	return Command{}, err
}

// Commands lists all that the VM has started, the newest first.
func (v *VM) Commands(ctx context.Context) ([]Command, error) {
	reply, err := call[struct {
		Commands []Command `json:"commands"`
	}](ctx, v.client, get(v.path+"/cmd", nil))
	return reply.Commands, err
}

// Command returns one as it is now.
func (v *VM) Command(ctx context.Context, id string) (Command, error) {
	reply, err := call[commandReply](ctx, v.client, get(v.command(id, ""), nil))
	return reply.Command, err
}

type stdinRequest struct {
	Data   []byte `json:"data,omitempty"`
	Offset *int64 `json:"offset,omitempty"`
	Close  bool   `json:"close,omitempty"`
}

// stdinPiece keeps a request under the API's limit of 1 MB, in base64.
const stdinPiece = 512 << 10

// WriteStdin gives input to a command that has AttachStdin. The offset counts all that it was given before, which
// makes a resend harmless. It fails with ErrNoStdin.
func (v *VM) WriteStdin(ctx context.Context, id string, offset int64, data []byte) error {
	for piece := range slices.Chunk(data, stdinPiece) {
		r := post(v.command(id, "/stdin"), stdinRequest{Data: piece, Offset: &offset})
		err := v.client.persist(ctx, func() (bool, error) { // a command may be slow to read
			_, err := once[struct{}](ctx, v.client, r)
			return false, err
		})
		if errors.Is(err, ErrNotFound) {
			return fmt.Errorf("%w: %w", ErrNoStdin, err)
		}
		if err != nil {
			return err
		}
		offset += int64(len(piece))
		v.mu.Lock()
		v.fed[id] = offset
		v.mu.Unlock()
	}
	return nil
}

// CloseStdin ends a command's input. It succeeds if that has ended already.
func (v *VM) CloseStdin(ctx context.Context, id string) error {
	end := stdinRequest{Close: true}
	v.mu.Lock()
	if offset, fed := v.fed[id]; fed || v.started[id] {
		end.Offset = &offset
	}
	v.mu.Unlock()
	_, err := call[struct{}](ctx, v.client, post(v.command(id, "/stdin"), end))
	return unless(err, ErrNoStdin, ErrNotFound)
}
