//go:build linux && (amd64 || arm64)

package jail

import (
	"encoding/json"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/local/rootfs"
)

// The first process's descriptors. The cgroups follow them.
const (
	channelFD = 3 + iota
	// handoverFD is a socket on which the gateway's listeners are passed out. It and the next two are open
	// only if there is a gateway.
	handoverFD
	// These hold the heads of the trust stores.
	bundleFD
	javaFD
	firstCgroupFD

	// GatewayFiles counts those descriptors.
	GatewayFiles = firstCgroupFD - handoverFD
)

// Capabilities are those that the first process needs in its own user namespace.
var Capabilities = []uintptr{
	unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_SYS_RESOURCE, unix.CAP_DAC_OVERRIDE,
	unix.CAP_SETUID, unix.CAP_SETGID, unix.CAP_SETPCAP,
}

// Guest is all that an agent needs to know of its box, in whichever kernel it runs.
type Guest struct {
	Env   map[string]string
	Views []guest.View
	// Kept are paths of the image that stay as it has them, although they lie in a view.
	Kept      []string
	Commands  []string
	Resources contract.Resources
	// Open is that of [sandbox.Spec].
	Open bool
	// Base is nil unless the executor has made the box's disk.
	Base *Base
}

// Config describes one box to its first process.
type Config struct {
	Frame
	Terms
}

// Frame is the part of a Config that holds nothing of a job, and so can be built before there is one.
type Frame struct {
	Image rootfs.Image
	// LeaveRoot is set when the process starts with root's user id, which its namespace does not map.
	LeaveRoot bool
	// Cgroups counts the descriptors that lead into the limited cgroup: one folder if Unified, and
	// otherwise the tasks file of each hierarchy.
	Cgroups int
	Unified bool
	// Gateway is set when the guest's traffic is to be caught, and its CA trusted.
	Gateway bool
	// Outer is the root of a runtime's own programs. The native driver has none.
	Outer rootfs.Image
}

// Terms are the job's part of a Config.
type Terms struct {
	Guest Guest
	// Trust maps each trust store to its tail, if there is a gateway.
	Trust map[string][]byte
	// Runtime is a runtime's own settings.
	Runtime json.RawMessage `json:",omitempty"`
}
