package drivers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Try makes a sandbox of the host image, runs a command in it, and removes it.
func Try(ctx context.Context, driver sandbox.Driver) error {
	const patience = 2 * time.Minute // an emulated machine may boot on a busy host
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("no command ran within %s", contract.Duration(patience)))
	defer cancel()
	resources, _ := driver.Profile().Envelope(contract.Resources{})
	box, err := driver.Create(ctx, sandbox.Spec{
		Name: "doctor-" + events.NewID()[:10], Resources: resources, HeldUntil: func() time.Time { return time.Now().Add(time.Minute) },
	})
	if err != nil {
		return err
	}
	var said strings.Builder
	result, err := box.Run(ctx, sandbox.Command{Argv: []string{"sh", "-c", "true"}, Dir: "/", Stdout: io.Discard, Stderr: &said})
	switch {
	case err != nil:
	case result.Killed:
		err = context.Cause(ctx)
	case result.ExitCode != 0:
		err = fmt.Errorf("sh exited with %d: %s", result.ExitCode, said.String())
	}
	return errors.Join(err, box.Destroy(context.WithoutCancel(ctx)))
}
