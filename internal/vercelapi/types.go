package vercelapi

import "time"

// Millis is a length of time as the API writes one.
type Millis int64

// MillisOf rounds up, so that no limit is shorter than was asked.
func MillisOf(d time.Duration) Millis { return Millis((d + time.Millisecond - 1) / time.Millisecond) }

// Duration converts back.
func (m Millis) Duration() time.Duration { return time.Duration(m) * time.Millisecond }

// Instant is milliseconds since 1970.
type Instant int64

// Time is the zero time for an instant that the reply left out.
func (i Instant) Time() time.Time {
	if i == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(i))
}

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
	// SnapshotExpiration is 0 for never, and nil for Vercel's 30 days.
	SnapshotExpiration *Millis    `json:"snapshotExpiration,omitempty"`
	KeepLastSnapshots  *Retention `json:"keepLastSnapshots,omitempty"`
}

// UpdateRequest changes what is set in it. Region and Mounts count from the next boot.
type UpdateRequest struct {
	Persistent         *bool             `json:"persistent,omitempty"`
	Resources          Resources         `json:"resources,omitzero"`
	Timeout            Millis            `json:"timeout,omitempty"`
	NetworkPolicy      *Policy           `json:"networkPolicy,omitempty"`
	Tags               map[string]string `json:"tags,omitzero"`
	SnapshotExpiration *Millis           `json:"snapshotExpiration,omitempty"`
	KeepLastSnapshots  *Retention        `json:"keepLastSnapshots,omitempty"`
	CurrentSnapshotID  string            `json:"currentSnapshotId,omitempty"`
	Region             string            `json:"region,omitempty"`
	FailoverRegions    []string          `json:"failoverRegions,omitzero"`
	Mounts             map[string]Mount  `json:"mounts,omitzero"`
}

// Source is what a sandbox's disk starts as.
type Source struct {
	Type       string `json:"type"`
	SnapshotID string `json:"snapshotId"`
}

// FromSnapshot is the Source of a warm start.
func FromSnapshot(id string) *Source { return &Source{Type: "snapshot", SnapshotID: id} }

// Resources sizes a VM. Memory is in MB, follows from VCPUs, and is sent only in an update.
type Resources struct {
	VCPUs  int `json:"vcpus"`
	Memory int `json:"memory,omitempty"`
}

// Retention bounds the snapshots that a persistent sandbox keeps.
type Retention struct {
	Count int `json:"count"`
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
	Name             string `json:"name"`
	Persistent       bool   `json:"persistent"`
	Status           Status `json:"status"`
	CurrentSessionID string `json:"currentSessionId"`
	Region           string `json:"region"`
	// Image is pinned by digest.
	Image             string            `json:"image"`
	Runtime           string            `json:"runtime"`
	Tags              map[string]string `json:"tags"`
	Mounts            map[string]Mount  `json:"mounts"`
	CurrentSnapshotID string            `json:"currentSnapshotId"`
	CreatedAt         Instant           `json:"createdAt"`
	UpdatedAt         Instant           `json:"updatedAt"`
}

// Session is one boot of a sandbox: a VM.
type Session struct {
	ID     string `json:"id"`
	Status Status `json:"status"`
	// Memory is in MB.
	Memory int `json:"memory"`
	VCPUs  int `json:"vcpus"`
	// Region is where it really runs, and Timeout counts from its boot.
	Region           string  `json:"region"`
	Timeout          Millis  `json:"timeout"`
	Cwd              string  `json:"cwd"`
	RequestedAt      Instant `json:"requestedAt"`
	StartedAt        Instant `json:"startedAt"`
	StoppedAt        Instant `json:"stoppedAt"`
	StopReason       string  `json:"stopReason"`
	SourceSnapshotID string  `json:"sourceSnapshotId"`
	// ActiveCPU is known only after the stop.
	ActiveCPU Millis `json:"activeCpuDurationMs"`
}

// Instance is a sandbox with its latest VM.
type Instance struct {
	Sandbox Sandbox `json:"sandbox"`
	Session Session `json:"session"`
	// Resumed says that Resume booted the VM.
	Resumed bool `json:"resumed"`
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
	Cwd  string   `json:"cwd"`
	// ExitCode is nil while it runs.
	ExitCode  *int    `json:"exitCode"`
	StartedAt Instant `json:"startedAt"`
	Duration  Millis  `json:"durationMs"`
}

// Snapshot is a stored disk.
type Snapshot struct {
	ID              string `json:"id"`
	SourceSessionID string `json:"sourceSessionId"`
	Region          string `json:"region"`
	// Status is created, deleted or failed.
	Status    string  `json:"status"`
	SizeBytes int64   `json:"sizeBytes"`
	CreatedAt Instant `json:"createdAt"`
	ExpiresAt Instant `json:"expiresAt"`
}

// Usable reports whether a sandbox can start from it.
func (s Snapshot) Usable() bool { return s.Status == "created" }

// Drive is a disk that outlives sandboxes.
type Drive struct {
	ID           string `json:"id"`
	Name         string `json:"name"`
	Region       string `json:"region"`
	MaxSizeBytes int64  `json:"maxSizeBytes"`
	// CurrentSandboxName is its writer, if it has one.
	CurrentSandboxName string `json:"currentSandboxName"`
}
