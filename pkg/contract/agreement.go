package contract

import (
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

// agreement checks that nothing in a job contradicts its contract. The job has its defaults.
func (c *checker) agreement(j Job) {
	control, execution := j.Contract.Control, j.Contract.Execution
	c.narrowing(j)
	for step := range allSteps(j) {
		field := step.field()
		if step.Sandboxed() && execution.Runtime == FunctionRuntime {
			c.report(field+".run", "the contract's runtime is function, which runs no job code", "remove the step, or set runtime: sandbox")
		}
		if step.Action != "" && !slices.Contains(control.Actions, step.Action) && c.sound(controlField+".actions") {
			c.report(field+".action", "the contract does not allow the action "+quote(step.Action), "list it under "+controlField+".actions")
		}
	}
	if j.IdempotencyKey != "" && control.IdempotencyKey != nil {
		c.report("idempotency_key", "the contract makes the key from the inputs", "remove it")
	}
	c.sandboxAgreement(j)
	files := execution.Filesystem
	if j.Source != nil && !underAny(Workspace, slices.Concat(files.Read, files.Write)) && c.sound(executionField+".filesystem") {
		c.report("source", "the contract's filesystem hides /workspace, where the source goes", "list /workspace under filesystem.read or filesystem.write")
	}
	c.imageAgreement(j.Image, execution)
	c.driveAgreement(j)
}

func (c *checker) imageAgreement(own string, e ExecutionPlane) {
	field := executionField + ".image"
	if own != "" {
		field = "image"
	}
	switch _, digest, _ := strings.Cut(e.Image, "@"); {
	case own != "" && own != e.Image:
		c.report(field, "the contract sets the image to "+quote(e.Image), "remove it")
	case e.Image == HostImage && e.ImageDigest != "":
		c.report(field, "the host image has no digest, and the contract has an image_digest", "name an OCI image, or remove image_digest")
	case digest != "" && isDigest(e.ImageDigest) && digest != e.ImageDigest:
		c.report(field, "its digest is not the contract's image_digest", "use "+e.ImageDigest)
	}
}

// completeness checks that a job has all that its contract needs. A contract file may leave these
// to the jobs that name it, so Parse cannot ask for them.
func (c *checker) completeness(j Job) {
	if len(j.Steps) == 0 {
		c.noSteps()
	}
	c.cacheCompleteness(j)
	c.sandboxCompleteness(j)
	required := func(check Step) bool { return !check.Optional() }
	for i, condition := range j.Contract.Evidence.PromoteIf {
		field := strictyaml.Index(evidenceField+".promote_if", i)
		switch {
		case condition == DiffWithinScope && len(j.Scopes()) == 0:
			c.report(field, "diff_within_scope has no scope to judge by", `give the job one, like scope: {paths: ["src/**"]}`)
		case condition == RequiredTestsPass && !slices.ContainsFunc(j.Checks, required):
			c.report(field, "required_tests_pass has no required check to judge by", "give the job one, like checks: [{run: make test}]")
		}
	}
	if j.Source == nil {
		return
	}
	base, commit := strings.ToLower(j.Input[baseCommitInput]), strings.ToLower(j.Source.Commit)
	if isCommitID(base) && isCommitID(commit) && !strings.HasPrefix(base, commit) && !strings.HasPrefix(commit, base) {
		c.report("input."+baseCommitInput, "is not the source's commit, "+commit, "give the same commit in both places")
	}
}
