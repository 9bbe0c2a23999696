//go:build linux && (amd64 || arm64)

package jail

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/trap"
)

// SetUpNetwork brings up the caller's network namespace. With a gateway it also lays the trap, sends its
// sockets on handover, and closes that.
func SetUpNetwork(gateway bool, handover int) error {
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("bring up loopback: %w", err)
	}
	if !gateway {
		return nil
	}
	defer unix.Close(handover)
	return trap.Set(handover)
}

// raiseLoopback brings up the only interface of the box's network namespace.
func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}
