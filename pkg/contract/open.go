package contract

import "slices"

// OpenStep returns the job's open step, if it has one.
func (j Job) OpenStep() (Step, bool) {
	if i := slices.IndexFunc(j.Steps, func(s Step) bool { return s.Open }); i >= 0 {
		return j.Steps[i], true
	}
	return Step{}, false
}

func (c *checker) openStep(s placedStep, j *Job) {
	switch field := s.field(); {
	case s.list != "steps":
		c.report(field+".open", s.list+" cannot be open", "move this under steps")
	case slices.ContainsFunc(j.Steps[:s.index], func(s Step) bool { return s.Open }):
		c.report(field+".open", "an earlier step is open too", "keep one open step: it takes any number of commands")
	case s.Timeout != 0:
		c.report(field+".timeout", "has no effect on an open step", "use sandbox.max_lifetime, or give a command its own timeout")
	case s.Retries != 0:
		c.report(field+".retries", "has no effect on an open step", "remove it")
	}
}

// CheckCommand holds a command for an open step to the rules of a step's. The error is Problems.
func CheckCommand(run Command, env map[string]string, cwd string, timeout Duration) error {
	c := newChecker(nil)
	c.command("run", run)
	if run.Shell == "" && len(run.Args) == 0 {
		c.report("run", "is empty", "write a command")
	}
	c.env("env", &env)
	c.path("cwd", cwd)
	between(c, "timeout", timeout, 0, maxDuration)
	return c.problems.Err()
}

// CheckRules returns network rules in their canonical form, with rules in place of each host set. The error is Problems.
func CheckRules(field string, rules []NetworkRule) ([]NetworkRule, error) {
	c := newChecker(nil)
	rules = slices.Clone(rules)
	for i, r := range rules {
		rules[i].Ports, rules[i].Methods, rules[i].Paths = slices.Clone(r.Ports), slices.Clone(r.Methods), slices.Clone(r.Paths)
	}
	eachInPlace(c, field, &rules, c.rule)
	if len(c.problems) > 0 {
		return nil, c.problems
	}
	return ExpandAllow(rules...), nil
}
