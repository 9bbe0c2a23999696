package statement

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/lazy"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

type riskList []events.Risk

// add leaves out a risk that is already listed, as one that several attempts share would be.
func (l *riskList) add(code, format string, args ...any) {
	if risk := (events.Risk{Code: code, Message: fmt.Sprintf(format, args...)}); !slices.Contains(*l, risk) {
		*l = append(*l, risk)
	}
}

// first writes a list, and counts what it leaves out of a long one.
func first(shown int, items []string) string {
	if more := len(items) - shown; more > 0 {
		return fmt.Sprintf("%s, and %d more", strings.Join(items[:shown], ", "), more)
	}
	return strings.Join(items, ", ")
}

// risks lists what a reviewer should know.
func risks(j job.Job, found Found) []events.Risk {
	list := riskList{}
	list.ofSandbox(j)
	list.ofNetwork(j)
	list.ofSnapshots(j)
	list.ofCommands(j)
	list.ofSent(j)
	list.ofOtherJobs(j)
	list = append(list, j.Overruns()...)
	list.ofChanges(found.Manifest.Changes)
	if result := j.Collected(); result != nil {
		list = append(list, result.Risks...)
	}
	for _, run := range j.Runs {
		for _, message := range run.Risks {
			list = append(list, events.Risk{Code: "reported_by_job", Message: run.Name + ": " + message, SelfReported: true})
		}
	}
	return list
}

// ofSandbox lists the risks of each attempt. One that not all of them ran says which did.
func (l *riskList) ofSandbox(j job.Job) {
	var all riskList
	epochs, tenures := map[events.Risk][]string{}, j.Tenures()
	for _, t := range tenures {
		for _, risk := range ofAttempt(j, t.Attempt) {
			all.add(risk.Code, "%s", risk.Message)
			epochs[risk] = append(epochs[risk], strconv.Itoa(t.Attempt.Epoch))
		}
	}
	for _, risk := range all {
		if ran := epochs[risk]; len(ran) < len(tenures) {
			risk.Message = fmt.Sprintf("in epoch %s: %s", strings.Join(ran, ", "), risk.Message)
		}
		*l = append(*l, risk)
	}
}

func ofAttempt(j job.Job, a *events.Attempt) (l riskList) {
	if a.Isolation == contract.Namespace {
		l.add("shared_kernel", "the sandbox shared the host's kernel, which is no boundary against a determined attacker")
	}
	switch {
	case pinned(j, a):
	case a.Provider != "":
		l.add("unpinned_image", "the image was the pool's at %s, which the contract does not pin", a.Provider)
	default:
		l.add("unpinned_image", "the image was the executor's own system folders, which no digest pins")
	}
	if a.DenialsUnobserved {
		l.add("denials_unobserved", "the %s driver sees no traffic, so neither allowed nor denied connections are recorded", a.Driver)
	}
	if a.Provider != "" {
		l.ofProvider(j, a)
	}
	for _, gap := range a.Gaps {
		l.add("unenforced_limit", "%s", gap)
	}
	for _, caveat := range a.Caveats {
		l.add("driver_caveat", "%s: %s", a.Driver, caveat)
	}
	return l
}

func (l *riskList) ofNetwork(j job.Job) {
	network := j.Contract().Execution.Network
	if network.Initial == contract.AllowAll {
		l.add("open_network", "the contract lets the job reach any public address")
	}
	for _, rule := range network.Allow {
		if rule.TLS == contract.Passthrough {
			l.add("tls_passthrough", "TLS to %s was not opened, so its requests were neither judged nor recorded", rule.Host)
		}
	}
}

func (l *riskList) ofCommands(j job.Job) {
	for _, run := range j.Runs {
		if run.TraceUnread != "" {
			l.add("trace_unread", "the events that %s reported are not kept: %s", run.Name, run.TraceUnread)
		}
		step, _ := j.Named(run.Name)
		switch last := j.LastRun(run.Name); {
		case run.Failure == nil:
		case run.Failure.Reason == events.ReasonPlatformFault:
			l.add("interrupted", "the platform failed at try %d of %s: %s", run.Try, run.Name, run.Failure.Message)
		case run.Stdout.Blob.Digest == "" && step.Open:
			l.add("interrupted", "sandbox %d of %s was lost with its executor, and so was its last second of network decisions", run.Try, run.Name)
		case run.Stdout.Blob.Digest == "":
			l.add("interrupted", "try %d of %s was lost with its executor, and so were its output and its last second of network decisions", run.Try, run.Name)
		case run == last && step.Optional():
			l.add("optional_check_failed", "an optional check failed: %s", run.Failure.Message)
		case run.Stage == events.StageCheck && last.Failure == nil:
			l.add("flaky_check", "the check %s passed only after it had failed", run.Name)
		}
	}
}

func (l *riskList) ofChanges(changes []events.Change) {
	touched := func(code, what string, matches func(events.Change) bool) {
		var paths []string
		for _, c := range changes {
			if matches(c) {
				paths = append(paths, c.Path)
			}
		}
		if len(paths) > 0 {
			l.add(code, "the diff %s: %s", what, first(10, paths))
		}
	}
	touched("diff_touches_tests", "touches tests", func(c events.Change) bool { return isTest(c.Path) || isTest(c.From) })
	touched("diff_touches_ci", "touches CI files", func(c events.Change) bool { return isCI(c.Path) || isCI(c.From) })
	touched("diff_has_symlinks", "makes symbolic links", func(c events.Change) bool { return c.Symlink })
}

// testPath knows the usual folders of tests, and the usual names: x_test.go, test_x.py, x.spec.ts, XTest.java.
var testPath = lazy.Regexp(`(?i:(^|/)(tests?|specs?|testdata|__tests__|__snapshots__|e2e)/)` +
	`|(?i:(^|[/._-])(conftest|tests?|specs?)[._-][^/]*$)|[a-z0-9](Tests?|Spec)\.\w+$`)

func isTest(file string) bool { return testPath().MatchString(file) }

func isCI(file string) bool {
	folders := []string{".github/workflows/", ".github/actions/", ".circleci/", ".buildkite/", ".gitlab/ci/", ".woodpecker/", ".ci/", "ci/"}
	names := []string{
		".gitlab-ci.yml", ".travis.yml", ".drone.yml", ".woodpecker.yml", ".cirrus.yml", "Jenkinsfile",
		"azure-pipelines.yml", "bitbucket-pipelines.yml", "cloudbuild.yaml", "appveyor.yml",
	}
	return slices.Contains(names, path.Base(file)) ||
		slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(file, folder) })
}
