package contract

import (
	"maps"
	"strings"
)

// Job is a job file: what to run, on what, and under which contract. Only Steps is needed.
type Job struct {
	// Name is shown in listings.
	Name string `json:"name,omitempty"`
	// ContractName names a contract that the operator registered.
	ContractName string `json:"contract,omitempty"`
	// Contract is one written inline. With neither, the job gets the strictest default.
	Contract *Contract `json:"agent_compute_contract,omitempty"`
	// Input reaches commands as INPUT_<NAME> variables.
	Input map[string]string `json:"input,omitempty"`
	// Source becomes /workspace. Without one the workspace starts empty.
	Source *Source `json:"source,omitempty"`
	// Files appear read-only under $TRIPLANE_FILES.
	Files map[string]File `json:"files,omitempty"`
	// Image applies where the contract names none.
	Image string `json:"image,omitempty"`
	// Env is set for every command.
	Env map[string]string `json:"env,omitempty"`
	// Setup prepares the workspace. What it changes is not part of the diff.
	Setup []Step `json:"setup,omitempty"`
	// SetupCache asks for setup to be skipped where an earlier job left its result.
	SetupCache *SetupCache `json:"setup_cache,omitempty"`
	// Steps are the untrusted work. What they change in /workspace is the diff.
	Steps []Step `json:"steps,omitempty"`
	// Checks each run in a fresh sandbox, on the state after setup plus the diff and the artifacts.
	Checks []Step `json:"checks,omitempty"`
	// Artifacts are globs, relative to /workspace, of files to keep as evidence.
	Artifacts []string `json:"artifacts,omitempty"`
	// Scope gives the contract's scope, or narrows it.
	Scope   *Scope   `json:"scope,omitempty"`
	Promote *Promote `json:"promote,omitempty"`
	Sandbox *Sandbox `json:"sandbox,omitempty"`
	// Namespace names a persistent sandbox that has no key.
	Namespace string `json:"namespace,omitempty"`
	// IdempotencyKey makes a second submission of the same job return the first.
	IdempotencyKey string `json:"idempotency_key,omitempty"`
	// Timeout bounds the whole job, waits included. Zero is no bound.
	Timeout Duration `json:"timeout,omitempty"`
	// Labels are carried into the status and the evidence.
	Labels map[string]string `json:"labels,omitempty"`
	// Identifiers name the model and the harness, for the evidence.
	Identifiers map[string]string `json:"identifiers,omitempty"`
}

// Uploads returns the digest of each uploaded file that the job names, by field.
func (j Job) Uploads() map[string]string {
	uploads := map[string]string{}
	if j.Source != nil {
		uploads["source.archive"], uploads["source.pack"] = j.Source.Archive, j.Source.Pack
	}
	for name, file := range j.Files {
		if file.S3 == "" {
			uploads["files."+name] = file.Blob
		}
	}
	maps.DeleteFunc(uploads, func(_, digest string) bool { return digest == "" })
	return uploads
}

// Source says where the workspace comes from. A job file gives Git or Dir. No service reads a path
// that a caller named, so the client packs local sources and sends Archive and Pack instead.
type Source struct {
	// Git is a URL, or the path of a local repository.
	Git string `json:"git,omitempty"`
	// Commit is a commit, branch or tag. The default is HEAD.
	Commit string `json:"commit,omitempty"`
	// Depth is how many commits of history the workspace has: 1 by default, and all of them at 0.
	Depth *int `json:"depth,omitempty"`
	// Dir is a local folder, taken as it is now.
	Dir string `json:"dir,omitempty"`
	// Include lists globs of files in Dir to take although git ignores them.
	Include []string `json:"include,omitempty"`
	// Archive is the digest of an uploaded tar file that holds the workspace's files.
	Archive string `json:"archive,omitempty"`
	// Pack is the digest of an uploaded git pack that holds Commit, a full id, and its history.
	// Without Archive, the workspace is that commit.
	Pack string `json:"pack,omitempty"`
}

// File is one input file, given in exactly one way.
type File struct {
	// Path is a local file, which the client uploads and replaces with Blob.
	Path string `json:"path,omitempty"`
	// Blob is the digest of an uploaded file. Intake sets it for a file in S3, once it has read that.
	Blob string `json:"blob,omitempty"`
	// S3 is the s3:// URL of an object.
	S3 string `json:"s3,omitempty"`
	// Version is the object's version id. The default is the latest when the job is accepted.
	Version string `json:"version,omitempty"`
	// Digest is the SHA-256 that the object must have.
	Digest string `json:"digest,omitempty"`
}

// Object returns the bucket and the key of a file in S3. The key is as written: it has no escapes.
func (f File) Object() (bucket, key string) {
	bucket, key, _ = strings.Cut(strings.TrimPrefix(f.S3, "s3://"), "/")
	return bucket, key
}

// Step is one entry of setup, steps or checks. It has exactly one of Run, Open, Approval, Sleep,
// WaitFor and Action; setup and checks may only Run.
type Step struct {
	// Name is unique in the job. The default is the list and the position, such as step-2.
	Name string  `json:"name,omitempty"`
	Run  Command `json:"run,omitzero" written:"shell"`
	// Open takes commands until it is closed.
	Open bool `json:"open,omitempty"`
	// Approval waits for a reviewer, and tells them why.
	Approval string    `json:"approval,omitempty"`
	Sleep    *Duration `json:"sleep,omitempty"`
	// WaitFor names a signal to wait for.
	WaitFor string `json:"wait_for,omitempty"`
	// Action names trusted code of the operator's to call.
	Action string `json:"action,omitempty"`

	// Env adds to the job's variables, and wins over them.
	Env map[string]string `json:"env,omitempty"`
	// Cwd is absolute, or relative to /workspace.
	Cwd string `json:"cwd,omitempty"`
	// Timeout bounds one try of a command, or a wait for an approval or a signal. Zero is no bound.
	Timeout Duration `json:"timeout,omitempty"`
	// Retries is how often a failed command runs again, each time from the state before it.
	Retries int `json:"retries,omitempty"`
	// Network narrows the contract's network. Checks default to deny_all.
	Network *StepNetwork `json:"network,omitempty"`
	// Required applies to checks, and is true by default.
	Required *bool `json:"required,omitempty"`
}

// Sandboxed reports whether the step runs job code.
func (s Step) Sandboxed() bool { return s.Open || s.runs() }

func (s Step) runs() bool { return s.Run.Shell != "" || len(s.Run.Args) > 0 }

// Optional reports whether the job may succeed although this check fails.
func (s Step) Optional() bool { return s.Required != nil && !*s.Required }

// Command is written as a string, for sh -c, or as a list, for direct execution.
type Command struct {
	Shell string
	Args  []string `written:"list"`
}

// Argv returns the program and its arguments.
func (c Command) Argv() []string {
	if c.Shell != "" {
		return []string{"sh", "-c", c.Shell}
	}
	return c.Args
}

// StepNetwork is written as deny_all, which is its zero value, or as a list of rules. A request must
// pass both this list and the contract.
type StepNetwork struct {
	Allow []NetworkRule `written:"list"`
}

// Promote names the action that takes a job's result to a business system.
type Promote struct {
	// Action is one that the operator configured.
	Action string `json:"action"`
}

// Scope bounds a diff. What it leaves out is not bounded.
type Scope struct {
	// Paths are globs, one of which each changed file must match. None means any file.
	Paths []string `json:"paths,omitempty"`
	// Exclude are globs that no changed file may match.
	Exclude []string `json:"exclude,omitempty" written:"bound"`
	// MaxFiles counts changed files.
	MaxFiles int `json:"max_files,omitempty"`
	// MaxLines counts added and removed lines together.
	MaxLines int `json:"max_lines,omitempty"`
}
