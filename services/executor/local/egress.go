//go:build linux && (amd64 || arm64)

package local

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/trap"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/trust"
)

// egress joins a box to its gateway.
type egress struct {
	gateway  sandbox.Gateway
	handover *os.File
	trap     *trap.Trap
}

// newEgress also returns the files that the agent needs, in the order in which it expects them.
func newEgress(gateway sandbox.Gateway, roots trust.Roots) (*egress, []*os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours, files := os.NewFile(uintptr(pair[0]), "handover"), []*os.File{os.NewFile(uintptr(pair[1]), "handover")}
	ca := gateway.CA()
	bundle, java := roots.Stores(ca)
	for _, content := range [][]byte{ca, bundle, java} {
		file, err := fileInMemory(content)
		if err != nil {
			closeAll(append(files, ours))
			return nil, nil, fmt.Errorf("make a trust store: %w", err)
		}
		files = append(files, file)
	}
	return &egress{gateway: gateway, handover: ours}, files, nil
}

func fileInMemory(content []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("triplane", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "memory")
	if _, err := file.WriteAt(content, 0); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// start follows the agent's word that the box is ready.
func (e *egress) start() (err error) {
	defer e.handover.Close()
	e.trap, err = trap.Serve(int(e.handover.Fd()), e.gateway)
	return err
}

func (e *egress) close() {
	e.handover.Close()
	if e.trap != nil {
		e.trap.Close()
	}
}
