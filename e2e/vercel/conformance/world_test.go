//go:build tools && linux

package conformance_test

import (
	"bytes"
	"context"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/vercel/standin"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/sandboxtest"
	"github.com/triplane-run/triplane/services/executor/vercel"
)

// world is a stand-in that one test has to itself, and the options of its drivers.
type world struct {
	*testing.T
	*standin.Server
	target
	api *vercelapi.Client
	dir string
}

func newWorld(t *testing.T, options standin.Options) *world {
	t.Parallel()
	w := &world{T: t, Server: standin.Start(t, options), dir: t.TempDir()}
	w.target = targetOf(w.Server)
	w.api = w.client()
	return w
}

func (w *world) driver() *vercel.Driver {
	d, err := w.open(w.api, w.dir)
	require.NoError(w, err)
	return d
}

func (w *world) spec(layers ...layer.Layer) sandbox.Spec {
	return sandboxtest.NewSpec(w.driver(), layers...)
}

func (w *world) create(spec sandbox.Spec) sandbox.Remote {
	w.Helper()
	box, err := w.driver().Create(w.Context(), spec)
	require.NoError(w, err)
	w.Cleanup(func() { require.NoError(w, box.Destroy(context.Background())) })
	return box.(sandbox.Remote)
}

// journal lists the sandboxes that the driver has recorded.
func (w *world) journal() []string {
	files, err := filepath.Glob(filepath.Join(w.dir, "vercel", "*"))
	require.NoError(w, err)
	return files
}

// refused returns the error of a Create that must leave no sandbox.
func (w *world) refused(spec sandbox.Spec) error {
	w.Helper()
	_, err := w.driver().Create(w.Context(), spec)
	require.Error(w, err)
	require.Empty(w, w.journal())
	require.NotContains(w, strings.Join(w.Remains(), "\n"), spec.Name)
	return err
}

func script(text string, output io.Writer) sandbox.Command {
	return sandbox.Command{Argv: []string{"sh", "-ec", text}, Dir: sandbox.Workspace, Stdout: output, Stderr: output}
}

// sh returns the output of a script that must succeed.
func (w *world) sh(box sandbox.Box, text string) string {
	w.Helper()
	var output bytes.Buffer
	result, err := box.Run(w.Context(), script(text, &output))
	require.NoError(w, err)
	require.Zero(w, result.ExitCode, "%s\n%s", text, &output)
	return output.String()
}

func (w *world) sent(op standin.Op) []standin.Request {
	return slices.DeleteFunc(w.Requests(), func(r standin.Request) bool { return r.Op != op })
}

// snapshot returns the id of a snapshot of the default image, once root has run a script in it.
func (w *world) snapshot(text string) string {
	made, err := w.api.Create(w.Context(), vercelapi.CreateRequest{Name: "by-hand"})
	require.NoError(w, err)
	vm := w.api.VM(made.Session.ID)
	ended, err := vm.Run(w.Context(), vercelapi.CommandRequest{Command: "sh", Args: []string{"-ec", text}, Sudo: true}, nil, w.Output())
	require.NoError(w, err)
	require.Zero(w, *ended.ExitCode)
	snapshot, err := vm.Snapshot(w.Context(), 0)
	require.NoError(w, err)
	return snapshot.ID
}

func fileLayer(files map[string]string) layer.Layer {
	return layer.Piped(func(to io.Writer) error {
		out := layer.NewWriter(to)
		for p, content := range files {
			if err := out.Add(layer.Entry{Path: p, Kind: layer.File, Mode: 0o644, Size: int64(len(content))}, strings.NewReader(content)); err != nil {
				return err
			}
		}
		return out.Close()
	})
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}
