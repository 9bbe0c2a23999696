//go:build linux && (amd64 || arm64)

package local

import (
	"context"
	"errors"
	"io"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

func (b *box) Start(context.Context, sandbox.Command) (sandbox.Process, error) {
	return nil, errors.ErrUnsupported
}
func (b *box) KillAll(context.Context) error               { return errors.ErrUnsupported }
func (b *box) WriteFiles(context.Context, io.Reader) error { return errors.ErrUnsupported }
func (b *box) ReadFiles(context.Context, io.Writer, string, int64) error {
	return errors.ErrUnsupported
}
