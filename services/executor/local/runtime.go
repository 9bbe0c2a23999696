//go:build linux && (amd64 || arm64)

package local

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Runtime is what sets one local driver apart from the others.
type Runtime interface {
	// Profile completes what is true of any jail on this machine. Its Gaps are those of the host's cgroups.
	Profile(placement.Profile) placement.Profile
	// Launch plans one box, and may add to what its first process is told.
	Launch(sandbox.Spec, *jail.Config) (Launch, error)
}

// Launch says how a box starts.
type Launch struct {
	// Name is the first process's argv[0], by which [jail.Main] knows it.
	Name string
	// Uniform is set if Name, Capabilities and the [jail.Frame] owe nothing to the job, beyond its image and whether it has a
	// gateway. Then its jail may be one that was started ahead.
	Uniform bool
	// Limits are those of the box's cgroup on the host. Any that the host cannot enforce is passed over.
	Limits contract.Resources
	// Capabilities are added to those of the jail.
	Capabilities []uintptr
	// Files reach the first process as [jail.Jail.File], and are closed here once it has started.
	Files []*os.File
	// TakesDisk is set if the first process is the agent, and so can be given a [jail.Base].
	TakesDisk bool
	// Account, if there is one, settles a command's outcome from the agent's word and from what the host's cgroup
	// saw. Otherwise that cgroup is taken to hold the commands and nothing else.
	Account func(agent sandbox.Result, err error, host sandbox.Result) (sandbox.Result, error)
	// Unlucky, if there is one, tells the failures to start that a second try is likely to be spared.
	Unlucky func(error) bool
	// Close, if there is one, is called once when the box's processes have gone, or failed to start.
	Close func()
}

// Offer adds a feature to a profile, or the reason why it is missing.
func Offer(p *placement.Profile, feature events.Feature, missing error) {
	if missing == nil {
		p.Features = append(p.Features, feature)
	} else {
		p.Missing[feature] = missing.Error()
	}
}

// Version returns the first line of what a program says to --version. The answer is kept until the file
// changes, since every start of an executor asks.
func (m *Machine) Version(program string) (string, error) {
	info, err := os.Stat(program)
	if err != nil {
		return "", err
	}
	name := fmt.Sprintf("version-%.8x", sha256.Sum256(fmt.Append(nil, program, info.Size(), info.ModTime().UnixNano())))
	said, err := blob.Folder(m.dir).Ensure(name, func() ([]byte, error) {
		ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
		defer cancel()
		return exec.CommandContext(ctx, program, "--version").Output()
	})
	if err != nil {
		return "", fmt.Errorf("run %s --version: %w", program, err)
	}
	line, _, _ := strings.Cut(string(said), "\n")
	return line, nil
}
