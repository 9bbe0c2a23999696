//go:build linux && (amd64 || arm64)

package local

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/local/trap"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/trust"
)

// egress joins a box to its gateway.
type egress struct {
	roots    trust.Roots
	handover *os.File
	trap     *trap.Trap
}

// newEgress also returns the files that the agent needs, in the order in which it expects them.
func newEgress(roots trust.Roots) (*egress, []*os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours, files := os.NewFile(uintptr(pair[0]), "handover"), []*os.File{os.NewFile(uintptr(pair[1]), "handover")}
	bundle, java := roots.Heads()
	for _, content := range [][]byte{bundle, java} {
		file, err := jail.FileInMemory(content)
		if err != nil {
			closeAll(append(files, ours))
			return nil, nil, fmt.Errorf("make a trust store: %w", err)
		}
		files = append(files, file)
	}
	return &egress{roots: roots, handover: ours}, files, nil
}

// start follows the agent's word that the box is ready.
func (e *egress) start(gateway sandbox.Gateway) (err error) {
	defer e.handover.Close()
	e.trap, err = trap.Serve(int(e.handover.Fd()), gateway)
	return err
}

func (e *egress) close() {
	e.handover.Close()
	if e.trap != nil {
		e.trap.Close()
	}
}
