package vercel

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/vercel/shell"
)

// machine implements [shell.Machine].
type machine struct{ vm *vercelapi.VM }

func requestFor(p shell.Program) vercelapi.CommandRequest {
	return vercelapi.CommandRequest{Command: p.Argv[0], Args: p.Argv[1:], Sudo: p.Root, AttachStdin: p.Input}
}

func (m machine) Run(ctx context.Context, p shell.Program, stdout, stderr io.Writer) error {
	_, err := m.vm.Run(ctx, requestFor(p), stdout, stderr)
	return m.explain(err)
}

func (m machine) Start(ctx context.Context, p shell.Program) (shell.Running, error) {
	started, err := m.vm.Start(ctx, requestFor(p))
	if err != nil {
		return nil, m.explain(err)
	}
	return &command{machine: m, id: started.ID}, nil
}

func (m machine) Put(ctx context.Context, files ...shell.File) error {
	var body bytes.Buffer
	packed, _ := gzip.NewWriterLevel(&body, gzip.BestSpeed) // the level is valid
	archive := tar.NewWriter(packed)
	for _, file := range files {
		err := archive.WriteHeader(&tar.Header{Name: strings.TrimPrefix(file.Path, "/"), Mode: 0o644, Size: int64(len(file.Content)), ModTime: time.Now()})
		if err == nil {
			_, err = archive.Write(file.Content)
		}
		if err != nil {
			return err
		}
	}
	if err := errors.Join(archive.Close(), packed.Close()); err != nil {
		return err
	}
	return m.explain(m.vm.WriteFiles(ctx, "/", body.Bytes()))
}

func (m machine) Get(ctx context.Context, w io.Writer, path string) error {
	return m.explain(m.vm.ReadFile(ctx, w, path))
}

func (m machine) explain(err error) error {
	if errors.Is(err, vercelapi.ErrStopped) {
		return fmt.Errorf("lost the VM %s, which Vercel has stopped or replaced: %w", m.vm.ID, err)
	}
	return err
}

// command implements [shell.Running].
type command struct {
	machine
	id  string
	fed int64
	// doubt is set once it is not known how much input has arrived.
	doubt error
}

func (c *command) Follow(ctx context.Context, stdout, stderr io.Writer) error {
	_, err := c.vm.Follow(ctx, c.id, stdout, stderr)
	return c.explain(err)
}

func (c *command) Feed(ctx context.Context, data []byte) error {
	if c.doubt == nil {
		c.doubt = c.explain(c.vm.WriteStdin(ctx, c.id, c.fed, data))
		c.fed += int64(len(data))
	}
	if errors.Is(c.doubt, vercelapi.ErrNoStdin) {
		return sandbox.ErrNoInput
	}
	return c.doubt
}

func (c *command) EndInput(ctx context.Context) error { return c.explain(c.vm.CloseStdin(ctx, c.id)) }
