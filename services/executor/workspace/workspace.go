// Package workspace is the trusted side of /workspace. It builds and caches the base that a sandbox
// starts from, and reads the layers that come back for the diff and the artifacts.
//
// Uploads and layers are hostile, so neither is ever unpacked: their paths live in memory, and their
// bytes are streamed into git. No link is followed, and git never sees a guest's .git.
package workspace

import (
	"fmt"
	"strings"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Failure is an error that the job caused, so that trying again would not help. It is returned as a
// *Failure. Every other error is a fault of the platform.
type Failure struct{ Reason, Message string }

func (f *Failure) Error() string { return f.Message }

// The reasons for a Failure.
const (
	SourceUnavailable = "source_unavailable"
	SourceUnsupported = "source_unsupported"
	SourceTooLarge    = "source_too_large"
	SetupConflict     = "setup_conflict"
	DiffTooLarge      = "diff_too_large"
	ArtifactsTooLarge = "artifacts_too_large"
)

func fail(reason, format string, args ...any) error {
	return &Failure{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// absolute and relative convert between a layer's paths and git's.
func absolute(name string) string { return sandbox.Workspace + "/" + name }

func relative(path string) string {
	return strings.TrimPrefix(strings.TrimPrefix(path, sandbox.Workspace), "/")
}
