package events

import (
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
)

// Executor is one executor, as `triplane executors` shows it.
type Executor struct {
	// Name outlives a restart. It is the Host of an Attempt, and Process is that attempt's Executor.
	Name    string        `json:"name"`
	Process string        `json:"process,omitempty"`
	State   ExecutorState `json:"state"`
	Pool    string        `json:"pool"`
	Region  string        `json:"region"`
	Tags    []string      `json:"tags"`
	// Drivers has the weakest class first.
	Drivers []Driver       `json:"drivers"`
	Absent  []AbsentDriver `json:"absent_drivers,omitempty"`
	// Slots is how many jobs it can hold at once, and FreeSlots how many of those are not in use.
	Slots     int `json:"slots"`
	FreeSlots int `json:"free_slots"`
	// SeenAt is when it last renewed its lease.
	SeenAt time.Time `json:"seen_at,omitzero"`
}

// ExecutorState says whether an executor takes jobs. Only a ready one does.
type ExecutorState string

// The states of an executor.
const (
	ExecutorReady ExecutorState = "ready"
	// ExecutorDraining is drained by the operator and still holds jobs. ExecutorDrained holds none.
	ExecutorDraining ExecutorState = "draining"
	ExecutorDrained  ExecutorState = "drained"
	// ExecutorStopping is shutting down.
	ExecutorStopping ExecutorState = "stopping"
	// ExecutorOffline is not running, and will be drained when it starts again.
	ExecutorOffline ExecutorState = "offline"
	// ExecutorMismatched announces a pool, a region or a tag that the deployment's config does not give it.
	ExecutorMismatched ExecutorState = "mismatched"
)

// Driver is one kind of sandbox that an executor can make.
type Driver struct {
	Name      string             `json:"name"`
	Isolation contract.Isolation `json:"isolation"`
	Runtime   string             `json:"runtime"`
	OS        string             `json:"os"`
	Arch      string             `json:"arch"`
	// Gaps maps each resource that it cannot cap to the reason.
	Gaps map[string]string `json:"gaps,omitempty"`
	Capabilities
}

// AbsentDriver is a kind of sandbox that an executor cannot make.
type AbsentDriver struct {
	Name      string             `json:"name"`
	Isolation contract.Isolation `json:"isolation"`
	// Reason gives the cause and the remedy.
	Reason string `json:"reason"`
}

// Drain keeps new jobs from an executor.
type Drain struct {
	// HandBack also stops its running commands, which run again elsewhere at no cost of an attempt.
	HandBack bool `json:"hand_back,omitempty"`
}

// Place is where a job waits for an executor, and why.
type Place struct {
	// Ticket is the sequence of its message in the queue.
	Ticket  uint64 `json:"ticket"`
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

// Why a job is queued. None of these ends it.
const (
	ReasonExecutorsBusy      Reason = "executors_busy"
	ReasonTenantLimit        Reason = "tenant_limit"
	ReasonExecutorsDraining  Reason = "executors_draining"
	ReasonNoMatchingExecutor Reason = "no_matching_executor"
	ReasonNoExecutor         Reason = "no_executor"
	ReasonRegionDown         Reason = "region_down"
)

// Failover sends a job to another region while its own is down.
type Failover struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// Rates are the prices of a pool.
type Rates struct {
	Currency string `json:"currency"`
	// SandboxHour is for an hour in which an executor holds a job.
	SandboxHour float64 `json:"sandbox_hour,omitempty"`
	// CPUHour is for an hour of one processor's time.
	CPUHour float64 `json:"cpu_hour,omitempty"`
	// GiBHour is for a command that runs for an hour, and peaks at one GiB of memory.
	GiBHour float64 `json:"gib_hour,omitempty"`
}

// Cost is what a job's time on executors comes to, at the rates of their pools.
type Cost struct {
	Amount   float64 `json:"amount"`
	Currency string  `json:"currency"`
	// SandboxSeconds, CPUSeconds and GiBSeconds are what was priced.
	SandboxSeconds float64 `json:"sandbox_seconds"`
	CPUSeconds     float64 `json:"cpu_seconds"`
	GiBSeconds     float64 `json:"gib_seconds"`
}
