package contract

import (
	"math"
	"path"
	"slices"
	"strings"
)

// The paths of a contract's sections, as Problem.Field gives them.
const (
	contractField  = "agent_compute_contract"
	rulesField     = contractField + ".input"
	controlField   = contractField + ".control_plane"
	executionField = contractField + ".execution_plane"
	networkField   = executionField + ".network"
	evidenceField  = contractField + ".evidence_plane"
	cleanupField   = contractField + ".cleanup"
)

// contract checks each field of a contract on its own.
func (c *checker) contract(k *Contract) {
	c.line(contractField+".job_type", k.JobType)
	c.line(contractField+".business_surface", k.BusinessSurface)
	c.line(contractField+".owner", k.Owner)
	eachEntry(c, rulesField, &k.Input, c.inputRule)
	distinctVariables(c, rulesField, k.Input)
	c.control(&k.Control)
	c.execution(&k.Execution)
	c.evidence(&k.Evidence)
	oneOf(c, cleanupField+".stop_sandbox", k.Cleanup.StopSandbox, Always)
	oneOf(c, cleanupField+".revoke_job_grants", k.Cleanup.RevokeJobGrants, Always)
	if k.Input != nil {
		keyInputs(c, k.Control.IdempotencyKey, k.Input)
	}
}

func (c *checker) control(p *ControlPlane) {
	const at = controlField + "."
	oneOf(c, at+"entry", p.Entry, AuthenticatedFunction)
	oneOf(c, at+"durable_state", p.DurableState, Workflow)
	each(c, at+"idempotency_key", &p.IdempotencyKey, c.name)
	each(c, at+"pause_before", &p.PauseBefore, among(c, ScopeExpansion, PullRequestCreation, ProductionAction))
	setting(c, at+"max_attempts", p.MaxAttempts, 1, maxTries)
	each(c, at+"actions", &p.Actions, c.name)
	between(c, at+"approval_timeout", p.ApprovalTimeout, 0, maxDuration)
}

func (c *checker) execution(e *ExecutionPlane) {
	const at = executionField + "."
	oneOf(c, at+"runtime", e.Runtime, SandboxRuntime, FunctionRuntime)
	oneOf(c, at+"isolation", e.Isolation, isolations...)
	each(c, at+"requires", &e.Requires, func(field, tag string) { c.word(field, tag, "-_.:/=+") })
	c.image(at+"image", e.Image)
	if c.given(at+"image_digest", e.ImageDigest) && e.ImageDigest != Pinned && !isDigest(e.ImageDigest) {
		c.report(at+"image_digest", "unknown value "+quote(e.ImageDigest), "write pinned, or sha256: and 64 lower-case hex digits")
	}
	c.optionalName(at+"region", e.Region)
	if e.Region == "near_" {
		c.report(at+"region", "names no dependency", "write it like near_repository_mirror")
	}
	each(c, at+"failover_regions", &e.FailoverRegions, c.name)
	if e.FailoverRegions != nil && e.Region == "" && c.sound(at+"region") {
		c.report(at+"failover_regions", "there is no region to fail over from", "give region too")
	}
	setting(c, at+"session_timeout_seconds", e.SessionTimeoutSeconds, 1, maxSessionSeconds)

	setting(c, at+"resources.cpu", e.Resources.CPU, minCPU, maxCPU)
	setting(c, at+"resources.processes", e.Resources.Processes, 1, maxProcesses)
	size := func(name string, s Size) { setting(c, at+name, s, 1, math.MaxInt64/TiB*TiB) }
	size("resources.memory", e.Resources.Memory)
	size("resources.disk", e.Resources.Disk)
	size("limits.log_size", e.Limits.LogSize)
	size("limits.artifact_size", e.Limits.ArtifactSize)
	size("limits.diff_size", e.Limits.DiffSize)

	notEmpty(c, at+"commands", e.Commands, "any program")
	each(c, at+"commands", &e.Commands, func(field, program string) {
		c.path(field, program)
		if strings.TrimSpace(program) == "" {
			c.report(field, "is empty", "name a program")
		}
	})
	c.filesystem(&e.Filesystem)
	c.drives(e)
	c.network(&e.Network)
	eachEntry(c, at+"authority", &e.Authority, func(field, resource string, access Access) {
		c.name(field, resource)
		among(c, accesses...)(field, access)
	})
}

func (c *checker) evidence(e *EvidencePlane) {
	const at = evidenceField + "."
	c.optionalName(at+"destination", e.Destination)
	between(c, at+"retain_days", e.RetainDays, 0, maxRetainDays)
	each(c, at+"required", &e.Required, among(c, InputManifestHash, ImageAndPolicyVersion, RedactedToolTrace,
		GitDiff, TestsWithExitStatus, DeniedNetworkAttempts, UnresolvedRisks))
	each(c, at+"promote_if", &e.PromoteIf, among(c, DiffWithinScope, RequiredTestsPass, ReviewerApproves))
	c.scope(at+"scope", e.Scope)
}

var (
	// reservedFolders belong to the sandbox itself.
	reservedFolders = []string{"/triplane", "/proc", "/dev", "/sys"}
	// imageFolders are where an image keeps its system, which the guest always sees.
	imageFolders = []string{"/bin", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/sbin", "/usr"}
)

func underAny(p string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return under(p, folder) })
}

func (c *checker) filesystem(f *Filesystem) {
	const at = executionField + ".filesystem."
	c.guestPaths(at+"write", f.Write, func(field, p string) {
		if underAny(p, reservedFolders) {
			c.report(field, quote(p)+" belongs to the sandbox itself", "choose a path outside "+strings.Join(reservedFolders, ", "))
		}
	})
	c.guestPaths(at+"read", f.Read, func(field, p string) {
		switch {
		case p == Workspace || p == "/tmp" || underAny(p, imageFolders) || underAny(p, f.withDefaults().Write):
		case underAny(p, []string{Workspace, "/tmp"}):
			c.report(field, quote(p)+" is part of a folder that can only be shown whole", "name /workspace or /tmp, or list the path under write")
		default:
			c.report(field, quote(p)+" is not a path that the sandbox has, and no path of the host is ever shown",
				"name /workspace, /tmp, a path under write or a system folder such as /usr, and bring data in under source or files")
		}
	})
}

// guestPaths cleans and checks a list of paths. An empty list stays one: it is not the default.
func (c *checker) guestPaths(field string, paths []string, check func(field, p string)) {
	eachInPlace(c, field, &paths, func(field string, p *string) {
		c.path(field, *p)
		switch {
		case !path.IsAbs(*p) || slices.Contains(strings.Split(*p, "/"), ".."):
			c.report(field, quote(*p)+" is not an absolute path", `write it like /workspace, with no ".."`)
		case strings.ContainsAny(*p, "*?"):
			c.report(field, quote(*p)+" is a glob", "name the folder, which covers all that it holds")
		}
		*p = path.Clean(*p)
		check(field, *p)
	})
}
