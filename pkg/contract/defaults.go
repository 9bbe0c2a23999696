package contract

import (
	"cmp"
	"reflect"
)

// WithDefaults returns a copy of the job with every default but those of its inputs.
func (j Job) WithDefaults() Job {
	j = clone(j)
	for step := range allSteps(j) {
		step.Name = step.name()
		if step.list == "checks" {
			fill(&step.Network, &StepNetwork{})
		}
	}

	fill(&j.Contract, &Contract{})
	control, execution, cleanup := &j.Contract.Control, &j.Contract.Execution, &j.Contract.Cleanup
	fill(&control.Entry, AuthenticatedFunction)
	fill(&control.DurableState, Workflow)
	fill(&control.MaxAttempts, 3)

	fill(&execution.Runtime, SandboxRuntime)
	fill(&execution.Isolation, Namespace)
	fill(&execution.Image, j.Image)
	fill(&execution.SessionTimeoutSeconds, DefaultSessionSeconds)
	fill(&execution.Limits.LogSize, 64*MiB)
	fill(&execution.Limits.ArtifactSize, GiB)
	fill(&execution.Limits.DiffSize, 64*MiB)
	fill(&execution.Network.Initial, DenyAll)
	fill(&execution.Network.CredentialMode, HostBrokered)
	execution.Filesystem = execution.Filesystem.withDefaults()
	for i := range execution.Drives {
		fill(&execution.Drives[i].Mode, Read)
	}

	fill(&j.Contract.Evidence.Destination, BuiltInDestination)
	fill(&cleanup.StopSandbox, Always)
	fill(&cleanup.DeleteEphemeralWorkspace, new(true))
	fill(&cleanup.RevokeJobGrants, Always)
	return j
}

// DefaultResources fit an ordinary build. Each applies where a contract sets none and the machine can enforce it.
func DefaultResources() Resources {
	return Resources{CPU: 4, Memory: 8 * GiB, Disk: 8 * GiB, Processes: 4096}
}

func (f Filesystem) withDefaults() Filesystem {
	if f.Read == nil {
		f.Read = []string{Workspace}
	}
	if f.Write == nil {
		f.Write = []string{Workspace, "/tmp"}
	}
	return f
}

func fill[T comparable](field *T, fallback T) { *field = cmp.Or(*field, fallback) }

// clone returns a job that shares no memory with j. It uses reflection so that no field added later
// can be forgotten.
func clone(j Job) Job {
	detach(reflect.ValueOf(&j).Elem())
	return j
}

// detach replaces every pointer, slice and map in v with a copy.
func detach(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for i := range v.NumField() {
			detach(v.Field(i))
		}
	case kind == reflect.Pointer && !v.IsNil():
		v.Set(detached(v.Elem()).Addr())
	case kind == reflect.Slice && !v.IsNil():
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		for i := range v.Len() {
			detach(v.Index(i))
		}
	case kind == reflect.Map && !v.IsNil():
		entries := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			entries.SetMapIndex(key, detached(value))
		}
		v.Set(entries)
	}
}

func detached(v reflect.Value) reflect.Value {
	duplicate := reflect.New(v.Type()).Elem()
	duplicate.Set(v)
	detach(duplicate)
	return duplicate
}
