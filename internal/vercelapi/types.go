package vercelapi

import "time"

// Millis is a length of time as the API writes one.
type Millis int64

// MillisOf rounds up, so that no limit is shorter than was asked.
func MillisOf(d time.Duration) Millis { return Millis((d + time.Millisecond - 1) / time.Millisecond) }

// Duration converts back.
func (m Millis) Duration() time.Duration { return time.Duration(m) * time.Millisecond }

// Status is the state of a sandbox, or of one of its VMs.
type Status string

// The states.
const (
	Pending      Status = "pending"
	Running      Status = "running"
	Stopping     Status = "stopping"
	Snapshotting Status = "snapshotting"
	Stopped      Status = "stopped"
	Failed       Status = "failed"
	Aborted      Status = "aborted"
)

// Ended reports whether the VM is gone for good.
func (s Status) Ended() bool { return s == Stopped || s == Failed || s == Aborted }

// CreateRequest describes a sandbox. Wherever Vercel's default is open or billed, the zero value here is sent
// and is not: no network, no persistence, no failover.
type CreateRequest struct {
	// Name is required, since it is how a create whose answer was lost is found.
	Name string `json:"name"`
	// At most one of Image, Runtime and a snapshot Source is set.
	Image           string            `json:"image,omitempty"`
	Runtime         string            `json:"runtime,omitempty"`
	Source          *Source           `json:"source,omitempty"`
	Timeout         Millis            `json:"timeout,omitempty"`
	Resources       Resources         `json:"resources,omitzero"`
	Persistent      bool              `json:"persistent"`
	NetworkPolicy   Policy            `json:"networkPolicy"`
	Env             map[string]string `json:"env,omitempty"`
	Tags            map[string]string `json:"tags,omitempty"`
	Region          string            `json:"region,omitempty"`
	FailoverRegions []string          `json:"failoverRegions"`
	// Mounts is by absolute path.
	Mounts map[string]Mount `json:"mounts,omitempty"`
}

// UpdateRequest changes what is set in it.
type UpdateRequest struct {
	Persistent *bool `json:"persistent,omitempty"`
}

// Source is what a sandbox's disk starts as.
type Source struct {
	Type       string `json:"type"`
	SnapshotID string `json:"snapshotId"`
}

// FromSnapshot is the Source of a warm start.
func FromSnapshot(id string) *Source { return &Source{Type: "snapshot", SnapshotID: id} }

// Resources sizes a VM. Its memory follows from VCPUs.
type Resources struct {
	VCPUs int `json:"vcpus"`
}

// Mount attaches a drive, by its name.
type Mount struct {
	Drive string    `json:"drive"`
	Mode  MountMode `json:"mode"`
}

// MountMode says whether a drive can be written.
type MountMode string

// The modes. A drive has one writer at a time.
const (
	ReadWrite MountMode = "read-write"
	ReadOnly  MountMode = "snapshot"
)

// Sandbox is the lasting record that a name stands for.
type Sandbox struct {
	Name       string `json:"name"`
	Persistent bool   `json:"persistent"`
	Status     Status `json:"status"`
	Region     string `json:"region"`
	// Image is pinned by digest.
	Image   string            `json:"image"`
	Runtime string            `json:"runtime"`
	Tags    map[string]string `json:"tags"`
	Mounts  map[string]Mount  `json:"mounts"`
}

// Session is one boot of a sandbox: a VM.
type Session struct {
	ID     string `json:"id"`
	Status Status `json:"status"`
	VCPUs  int    `json:"vcpus"`
	// Region is where it really runs, and Timeout counts from its boot.
	Region     string `json:"region"`
	Timeout    Millis `json:"timeout"`
	StopReason string `json:"stopReason"`
}

// Instance is a sandbox with its latest VM.
type Instance struct {
	Sandbox Sandbox `json:"sandbox"`
	Session Session `json:"session"`
}

// CommandRequest is a program to start. No shell reads it.
type CommandRequest struct {
	Command string            `json:"command"`
	Args    []string          `json:"args"`
	Cwd     string            `json:"cwd,omitempty"`
	Env     map[string]string `json:"env"`
	Sudo    bool              `json:"sudo"`
	// Timeout, from 100 ms to 5 hours, ends it with SIGKILL.
	Timeout     Millis `json:"timeout,omitempty"`
	AttachStdin bool   `json:"attachStdin,omitempty"`
}

// Command is a started program.
type Command struct {
	ID   string   `json:"id"`
	Name string   `json:"name"`
	Args []string `json:"args"`
	// ExitCode is nil while it runs.
	ExitCode *int `json:"exitCode"`
}

// Snapshot is a stored disk.
type Snapshot struct {
	ID              string `json:"id"`
	SourceSessionID string `json:"sourceSessionId"`
	Region          string `json:"region"`
	// Status is created, deleted or failed.
	Status string `json:"status"`
}

// Usable reports whether a sandbox can start from it.
func (s Snapshot) Usable() bool { return s.Status == "created" }

// Drive is a disk that outlives sandboxes.
type Drive struct {
	ID           string `json:"id"`
	Name         string `json:"name"`
	Region       string `json:"region"`
	MaxSizeBytes int64  `json:"maxSizeBytes"`
}
