package job

import (
	"math"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// cost prices each assignment at the rates that were stamped on it. Sandbox time is by the log's own clock,
// and leaves out a task that the platform lost: nobody knows when that ended.
// Amounts in two currencies cannot be added, so it starts afresh if the operator changed that meanwhile.
func (j Job) cost() *events.Cost {
	var (
		total *events.Cost
		rates *events.Rates
	)
	for i, e := range j.Log {
		if lost := e.Release != nil && e.Release.Fault != nil; rates != nil && !lost {
			charge(total, *rates, e.Time.Sub(j.Log[i-1].Time), e.Run)
		}
		switch {
		case e.Release != nil:
			rates = nil
		case e.Attempt != nil:
			if rates = e.Attempt.Rates; rates != nil && (total == nil || total.Currency != rates.Currency) {
				total = &events.Cost{Currency: rates.Currency}
			}
		}
	}
	if total != nil {
		for _, figure := range []*float64{&total.Amount, &total.SandboxSeconds, &total.CPUSeconds, &total.GiBSeconds} {
			*figure = math.Round(*figure*1e9) / 1e9
		}
	}
	return total
}

// charge adds a stretch of an assignment, and the command that ended it, if one did.
func charge(total *events.Cost, rates events.Rates, held time.Duration, run *events.Run) {
	sandbox, cpu, memory := max(held.Seconds(), 0), 0.0, 0.0
	if run != nil {
		cpu = float64(max(run.Usage.CPUMS, 0)) / 1000
		memory = float64(max(run.Usage.PeakMemoryBytes, 0)) / float64(contract.GiB) * float64(max(run.Usage.ElapsedMS, 0)) / 1000
	}
	total.SandboxSeconds += sandbox
	total.CPUSeconds += cpu
	total.GiBSeconds += memory
	total.Amount += (sandbox*rates.SandboxHour + cpu*rates.CPUHour + memory*rates.GiBHour) / time.Hour.Seconds()
}
