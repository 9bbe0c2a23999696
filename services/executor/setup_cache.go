package executor

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// A setup whose result other jobs may use is given only what the cache's key covers. Were it to see the rest
// of the source, a job could plant there, in an .npmrc say, what a job with the same key would then start from.

// cachePatience is for a store that copies a large layer.
const cachePatience = 2 * time.Minute

// cacheable reports whether an order is for such a setup.
func (a *assignment) cacheable(order *work.Order) bool {
	return a.submission.Job.SetupCache != nil && order.Assignment.Task.Stage == events.StageSetup
}

// runOrReuse takes a setup command's result from the cache, or else runs it.
func (a *assignment) runOrReuse(order *work.Order) (*events.Run, error) {
	err := a.fetchBase(order)
	if err != nil {
		return nil, err
	}
	use := &events.CacheUse{}
	if a.part, use.Files, err = a.base.Part(a.submission.Job.SetupCache.Files); err != nil {
		return nil, err
	}
	if found, task := a.askCache(use.Files), order.Assignment.Task; found.Hit != nil {
		a.streams.get(task.Name, task.Try, work.PullStream).Discard()
		use.Hit = found.Hit
		run := newRun(order)
		run.ExitCode, run.Checkpoint, run.Cache = new(0), found.Checkpoint, use
		run.Stdout.Blob, run.Stderr.Blob = blob.Empty, blob.Empty
		return run, nil
	}
	run, err := a.run(order)
	if a.endsSetup(order.Step.Name) {
		defer a.destroyBox() // the next has the whole source
	}
	switch {
	case run == nil || err != nil:
	case run.Failure == nil:
		run.Cache = use
		use.Unfit, err = a.unfit(order, run)
	case run.Failure.Reason == events.ReasonSetupFailed:
		run.Failure.Message += "; of the source, it saw only what setup_cache.files lists"
	}
	return run, err
}

// withholdFromSetup takes out of a cacheable command's variables those that differ between jobs with one key.
func (a *assignment) withholdFromSetup(step contract.Step, env map[string]string) {
	job := a.submission.Job
	if job.SetupCache == nil || !slices.ContainsFunc(job.Setup, func(s contract.Step) bool { return s.Name == step.Name }) {
		return
	}
	delete(env, "TRIPLANE_JOB")
	for _, name := range job.SetupCache.WithoutInputs {
		delete(env, contract.InputVariable(name))
	}
}

func (a *assignment) endsSetup(name string) bool {
	setup := a.submission.Job.Setup
	return name == setup[len(setup)-1].Name
}

// offerSetup is called once the report on a command has its verdict, so that the scheduler finds it in the log.
func (a *assignment) offerSetup(run *events.Run) {
	if run != nil && run.Cache != nil && run.Hit() == nil && a.endsSetup(run.Name) {
		a.askCache("")
	}
}

func (a *assignment) askCache(files string) work.SetupAnswer {
	ctx, cancel := context.WithTimeout(a.ctx, cachePatience)
	defer cancel()
	answer, err := bus.Call[work.SetupAnswer](ctx, a.bus, work.SetupCacheSubject, work.SetupQuestion{Job: a.job, Files: files})
	if err != nil && !a.stopped() {
		a.bus.Log.Warn().Err(err).Str("job", a.job.ID).Msg("no answer from the setup cache")
	}
	return answer
}

// unfit says why a job that skipped a command would not be where it would have been had it run it.
func (a *assignment) unfit(order *work.Order, run *events.Run) (string, error) {
	switch {
	case len(order.Granted) > 0:
		return "a reviewer widened its network", nil
	case len(run.Reached) > 0:
		return "it ran into a limit", nil
	case run.Output != nil || len(run.Risks) > 0:
		return "it returned output or reported risks", nil
	}
	// The CA's last full line is part of its signature, and so of no other certificate.
	ca := strings.Split(strings.TrimSpace(string(a.box.network.CA())), "\n")
	own := []redact.Secret{{Name: "its job's CA", Value: ca[len(ca)-3]}}
	for variable, placeholder := range a.box.network.Env() {
		own = append(own, redact.Secret{Name: "its job's placeholder for " + variable, Value: placeholder})
	}
	left, err := a.layers.Open(run.Checkpoint.Digest)
	if err != nil {
		return "", err
	}
	defer left.Close()
	found, err := redact.New(own, nil).Scan(left)
	if len(found.Secrets) == 0 {
		return "", err
	}
	return "it wrote " + strings.Join(found.Secrets, " and ") + " to a file", err
}
