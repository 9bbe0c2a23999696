// Package sandbox is the boundary between the executor and its drivers. No driver needs a host path or
// a descriptor to cross it, so a driver may be local or remote.
package sandbox

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/contract"
)

// Paths that every guest has.
const (
	Workspace = "/workspace"
	// Home exists wherever /tmp is writable.
	Home = "/tmp/home"
	// Mailboxes holds Inbox and Outbox.
	Mailboxes = "/triplane"
	// Inbox is filled from layers, and is read-only to the guest.
	Inbox = Mailboxes + "/in"
	// Outbox is always writable, is emptied before each Run, and is never among the changes.
	Outbox = Mailboxes + "/out"
)

// Driver makes boxes. It is safe for concurrent use.
type Driver interface {
	// Profile says what the driver can enforce on this machine.
	Profile() placement.Profile
	// Create starts a box. Each resource is journalled before it is made, and a failure leaves nothing.
	Create(ctx context.Context, spec Spec) (Box, error)
	// Sweep removes whatever the journal lists and no open box holds: what a dead executor left, and
	// what a Destroy could not remove. A nil error confirms that nothing of that kind is left.
	Sweep(ctx context.Context) error
}

// Spec describes a box.
type Spec struct {
	// Name is unique among the driver's boxes, and is made of letters, digits and hyphens.
	Name string
	// Owner is zero for a box of no job. A remote driver marks the box with it, for cleanup to find.
	Owner Owner
	// Regions, if there are any, are the only ones in which the box may run.
	Regions []string
	// Image is nil for the host image.
	Image *Image
	// Commands, if there are any, are the only programs that may start: names on the image's PATH, and
	// paths of files or folders, which may be relative to Workspace.
	Commands []string
	// Layers are applied in order before the first command, even to paths that the guest cannot write.
	Layers []layer.Layer
	// Base, if there is one, only makes a box quicker to create.
	Base *Base
	// Filesystem is what the guest sees and may change, besides its image, Inbox and Outbox.
	Filesystem contract.Filesystem
	// Resources has every field set, except those that the profile lists as gaps.
	Resources contract.Resources
	// HeldUntil gives the end of the executor's lease, and is asked again at least once a second. When
	// that time passes the box kills its processes by itself, even if the executor is frozen.
	HeldUntil func() time.Time
	// Gateway takes all of the guest's TCP and DNS. Without one, the guest has only its own loopback.
	Gateway Gateway
	// Mounts are seen whatever Filesystem says. None lies within another, or holds a path of Filesystem.
	Mounts []Mount
	// Open makes a box in which processes can be started, and outlive each other.
	Open bool
}

// Mount is a folder with a size of its own, whose files do not count as the box's disk. Layers fill it, and
// Changes covers it if it is writable. No entry above its Path, such as a deletion, reaches into it.
type Mount struct {
	// Path may lie in a writable path, and hides what the image has there.
	Path     string
	Size     int64
	Writable bool
}

// Gateway is a guest's only way out.
type Gateway interface {
	// CA is a certificate, as PEM, for the guest's programs to trust.
	CA() []byte
	// ServeTCP serves a connection that the guest made to dst, and closes it.
	ServeTCP(conn net.Conn, dst netip.AddrPort)
	// ServeDNS answers a UDP packet that the guest sent to port 53 of server, or returns nil.
	ServeDNS(packet []byte, server netip.AddrPort) []byte
}

// Box is one sandbox. It is safe for concurrent use, except that no Run overlaps another, or a Start.
type Box interface {
	Interactive
	// Run runs a command with empty input. When the command ends, or ctx does, every process in the box
	// is killed, and Run returns once they are dead, their output is written, and the Gateway has every
	// connection and lookup that they made. An error is a fault of the platform, never of the command.
	// In an open box it first kills what Start left running. If ctx has ended already, the command never starts.
	Run(ctx context.Context, cmd Command) (Result, error)
	// ReadFile returns a regular file without following a link. It fails with fs.ErrNotExist, with
	// ErrNotRegular, or with ErrTooLarge if the file holds more than limit bytes.
	ReadFile(ctx context.Context, path string, limit int64) ([]byte, error)
	// Changes writes a layer of what changed since the box was made or Changes last covered that path.
	// It covers the given folders, or every writable path if none is given. It fails with ErrTooLarge
	// if the files' apparent size is over the disk limit. The layer comes from the guest: it is hostile.
	//
	// A file that is written meanwhile may be torn, and is then among the next changes too. After a Start,
	// and until KillAll or Run, it reads only the files that the guest has touched.
	Changes(ctx context.Context, w io.Writer, under ...string) error
	// Destroy removes the box. A nil error confirms that nothing is left. It may be called again.
	Destroy(ctx context.Context) error
}

// Errors that the job's own files cause. All others are faults of the platform.
var (
	ErrNotRegular = errors.New("not a regular file")
	// ErrUnenforceable comes from Create, when only the image's content shows that the Spec cannot be kept.
	ErrUnenforceable = errors.New("cannot be enforced")
	// ErrTooLarge also comes from Create, when the layers do not fit the disk limit, or a mount's size.
	ErrTooLarge = errors.New("over the size limit")
)

// Command is one program to run.
type Command struct {
	// Argv[0] is looked up on the guest's PATH. A program or Dir that is missing ends as a shell would
	// have it: a line on Stderr, and exit code 127, or 126 if it cannot be executed.
	Argv []string
	// Shell says that Argv[0] is only how a script is run, so Spec.Commands need not list it.
	Shell bool
	// Env is added to the image's own variables: PATH, HOME, LANG and those that name the Gateway's CA.
	Env map[string]string
	// Dir is an absolute path in the guest.
	Dir            string
	Stdout, Stderr io.Writer
	// Input gives a started command what is written to its Process. Otherwise its input is empty.
	Input bool
	// Terminal, if set, gives a started command one of that size. It takes input, and all output goes to Stdout.
	Terminal *Window
}

// Result is how a command ended.
type Result struct {
	// ExitCode is 128 plus the signal's number for a command that a signal ended.
	ExitCode int
	// Killed is set when the command was ended because ctx was, or by KillAll.
	Killed bool
	// OutOfMemory is set when the memory limit killed a process while the command ran.
	OutOfMemory bool
	// OutOfProcesses is set when the process limit refused a fork or a thread.
	OutOfProcesses bool
	// OutOfDisk is set when the disk, or a writable mount, was full as the command ended.
	OutOfDisk  bool
	CPU        time.Duration
	PeakMemory int64
}
