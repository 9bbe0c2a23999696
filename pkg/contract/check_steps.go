package contract

import (
	"cmp"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

// placedStep is a step with its place in the job.
type placedStep struct {
	*Step
	// list is setup, steps, checks or one of the sandbox's hooks.
	list  string
	index int
}

func (p placedStep) field() string { return strictyaml.Index(p.list, p.index) }

// name returns the step's own name, or its default.
func (p placedStep) name() string {
	return cmp.Or(p.Name, strings.TrimSuffix(strings.TrimPrefix(p.list, "sandbox."), "s")+"-"+strconv.Itoa(p.index+1))
}

// allSteps visits the sandbox's hooks, setup, steps and checks, in that order.
func allSteps(j Job) iter.Seq[placedStep] {
	return func(yield func(placedStep) bool) {
		for _, list := range []struct {
			name  string
			steps []Step
		}{
			{onCreateField, j.SandboxTerms().OnCreate.Steps()}, {onResumeField, j.SandboxTerms().OnResume.Steps()},
			{"setup", j.Setup}, {"steps", j.Steps}, {"checks", j.Checks},
		} {
			for i := range list.steps {
				if !yield(placedStep{&list.steps[i], list.name, i}) {
					return
				}
			}
		}
	}
}

func (c *checker) steps(j *Job) {
	if n := len(j.Commands()); n > maxSteps {
		c.report("steps", fmt.Sprintf("setup, steps and checks number %d", n), fmt.Sprintf("give at most %d", maxSteps))
		return
	}
	j.ReplaceLists(func(list []Step) []Step {
		if len(list) == 0 {
			return nil
		}
		return list
	})
	// Names become file names, on systems that ignore case too.
	taken := map[string]string{}
	for step := range allSteps(*j) {
		c.step(step)
		if step.Open {
			c.openStep(step, j)
		}
		name := strings.ToLower(step.name())
		if other, found := taken[name]; found {
			c.report(step.field()+".name", quote(step.name())+" is also the name of "+other, "give each a name of its own")
		}
		taken[name] = step.field()
	}
}

func (c *checker) step(s placedStep) {
	field := s.field()
	c.optionalName(field+".name", s.Name)
	c.command(field+".run", s.Run)
	c.text(field+".approval", s.Approval, maxPath)
	c.printable(field+".approval", strings.ReplaceAll(s.Approval, "\n", " "))
	if s.Sleep != nil {
		between(c, field+".sleep", *s.Sleep, 0, maxDuration)
	}
	c.optionalName(field+".wait_for", s.WaitFor)
	c.optionalName(field+".action", s.Action)
	c.env(field+".env", &s.Env)
	c.path(field+".cwd", s.Cwd)
	between(c, field+".timeout", s.Timeout, 0, maxDuration)
	between(c, field+".retries", s.Retries, 0, maxTries)
	if s.Network != nil {
		eachInPlace(c, field+".network", &s.Network.Allow, c.rule)
		c.count(field+".network", len(ExpandAllow(s.Network.Allow...)), maxEntries)
	}
	if s.Required != nil && s.list != "checks" {
		c.report(field+".required", "applies only to checks", "remove it, or move this under checks")
	}

	const kinds = "run, open, approval, sleep, wait_for or action"
	switch n := countTrue(s.runs(), s.Open, s.Approval != "", s.Sleep != nil, s.WaitFor != "", s.Action != ""); {
	case n == 0 && c.sound(field):
		c.report(field, "has nothing to do", "give it "+kinds)
	case n > 1:
		c.report(field, "has more than one of "+kinds, "make each a step of its own")
	case n == 1 && !s.Sandboxed():
		c.waitingStep(s)
	}
}

// waitingStep checks a step that uses no sandbox.
func (c *checker) waitingStep(s placedStep) {
	if s.list != "steps" {
		c.report(s.field(), s.list+" can only run commands", "move this under steps")
	}
	refuse := func(name string, given bool) {
		if given {
			c.report(s.field()+"."+name, "has no effect on this kind of step", "remove it")
		}
	}
	refuse("env", s.Env != nil)
	refuse("cwd", s.Cwd != "")
	refuse("retries", s.Retries != 0)
	refuse("network", s.Network != nil)
	refuse("timeout", s.Timeout != 0 && s.Approval == "" && s.WaitFor == "")
}

func (c *checker) command(field string, run Command) {
	switch {
	case run.Shell != "" && run.Args != nil:
		c.report(field, "has both a shell line and a list of arguments", "keep one of the two")
	case len(run.Args) > 0 && run.Args[0] == "":
		c.report(field, "names no program", "put the program first in the list")
	case len(run.Args) > 0 && strings.HasPrefix(run.Args[0], "-"):
		c.report(field, "is a list that starts with "+quote(run.Args[0])+", which is no program", "write test in place of [ ], or put the command in quotes")
	case len(run.Args) == 0 && strings.TrimSpace(run.Shell) == "" && (run.Args != nil || c.given(field, run.Shell)):
		c.report(field, "is empty", "write a command")
	}
	c.text(field, run.Shell, maxValue)
	if c.count(field, len(run.Args), maxArgs) {
		for i, arg := range run.Args {
			c.text(strictyaml.Index(field, i), arg, maxValue)
		}
	}
}

func (c *checker) noSteps() {
	c.report("steps", "the job has no steps", "add one, like steps: [{run: make}]")
}
