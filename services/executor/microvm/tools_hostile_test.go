//go:build tools && linux && amd64

package microvm

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/microvm/inside"
	"github.com/triplane-run/triplane/services/executor/microvm/relay"
	"github.com/triplane-run/triplane/services/executor/sandbox/sandboxtest"
)

// playQEMU stands in for a QEMU whose guest does as it likes, if this binary was started as one. The box's
// list of commands says what to do.
func playQEMU() {
	if len(os.Args) < 2 || os.Args[1] != "-nodefaults" {
		return
	}
	monitor := os.NewFile(relayFD, "relay")
	var config inside.Config
	if err := json.NewDecoder(monitor).Decode(&config); err != nil {
		panic(err)
	}
	switch orders := config.Guest.Commands; orders[0] {
	case "hang":
		time.Sleep(time.Hour)
	case "lose its timer":
		fmt.Println("[    0.589413] APIC frequency too slow, disabling apic timer")
		time.Sleep(time.Hour)
	case "babble":
		_, _ = monitor.Write(make([]byte, 100))
		time.Sleep(time.Hour)
	case "linger":
		for host := relay.NewGuest(monitor); ; time.Sleep(10 * time.Millisecond) {
			_, _ = host.Ping()
		}
	case "reach":
		_, err := net.Dial("tcp", orders[1])
		fmt.Println(err)
		fmt.Println(os.WriteFile(jail.GuestRoot+"/etc/hosts", nil, 0))
		_, err = unix.Pwrite(initramfsFD, []byte("x"), 0)
		fmt.Println("change the initramfs:", err)
		limit, err := os.ReadFile("/proc/sys/user/max_user_namespaces")
		fmt.Println("user namespaces:", strings.TrimSpace(string(limit)), err)
	case "device":
		var device unix.Stat_t
		err := unix.Stat(kvmDevice, &device)
		fmt.Println("device", unix.Major(device.Rdev), unix.Minor(device.Rdev), err)
	}
	os.Exit(0)
}

func TestToolTheMonitorTrustsNoVM(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()

	for name, c := range map[string]struct {
		orders []string
		alter  func(*settings)
		lapse  bool
		want   string
	}{
		"one that hangs":              {orders: []string{"hang"}, alter: func(s *settings) { s.Silence = 100 * time.Millisecond }, want: "no sign of life for 100ms"},
		"one that breaks the relay":   {orders: []string{"babble"}, want: "protocol was broken"},
		"one that outlives the lease": {orders: []string{"linger"}, alter: func(s *settings) { s.Grace = 100 * time.Millisecond }, lapse: true, want: "outlived"},
		"one that has taken QEMU over": {
			orders: []string{"reach", listener.Addr().String()},
			want:   "connection refused.*read-only file system.*initramfs: operation not permitted.*user namespaces: 0 <nil>",
		},
		// /dev/null stands in for KVM's device.
		"it gets the device that it was promised": {orders: []string{"device"}, alter: func(s *settings) { s.KVM = os.DevNull }, want: "device 1 3 <nil>"},
	} {
		t.Run(name, func(t *testing.T) {
			driver := open(t, func(s *settings) {
				if s.QEMU = self; c.alter != nil {
					c.alter(s)
				}
			})
			spec := sandboxtest.NewSpec(driver)
			if spec.Commands = c.orders; c.lapse {
				spec.HeldUntil = func() time.Time { return time.Time{} }
			}
			box, err := driver.Create(t.Context(), spec)
			require.Nil(t, box)
			assert.Regexp(t, c.want, err)
			assert.Empty(t, process("/proc/self").children())
		})
	}
}

func TestToolAVMWithNoTimerIsBootedAgain(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	boots := 0
	driver := open(t, func(s *settings) { boots, s.QEMU = boots+1, self })
	spec := sandboxtest.NewSpec(driver)
	spec.Commands = []string{"lose its timer"}
	_, err = driver.Create(t.Context(), spec)
	require.ErrorContains(t, err, "too busy for the VM to measure its timer")
	assert.Equal(t, 5, boots)
	assert.Empty(t, process("/proc/self").children())
}
