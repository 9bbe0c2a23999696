package job_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Entries are a second apart.
func TestEachAssignmentIsPricedAtItsOwnRates(t *testing.T) {
	at := func(currency string, perSecond float64) events.Entry {
		hour := 3600 * perSecond
		return events.Entry{Attempt: &events.Attempt{Rates: &events.Rates{Currency: currency, SandboxHour: hour, CPUHour: 10 * hour, GiBHour: 100 * hour}}}
	}
	command := ran(events.Run{Usage: events.Usage{ElapsedMS: 500, CPUMS: 3000, PeakMemoryBytes: int64(4 * contract.GiB)}})
	released, waited := events.Entry{Release: &events.Release{}}, events.Entry{}

	j := submitted(t, commands, events.Entry{Attempt: &events.Attempt{}}, command, released)
	assert.Nil(t, j.Status().Cost, "a pool with no rates")

	j = with(j, at("EUR", 1), command, released, waited, waited)
	assert.Equal(t, &events.Cost{Amount: 2 + 30 + 200, Currency: "EUR", SandboxSeconds: 2, CPUSeconds: 3, GiBSeconds: 2}, j.Status().Cost)

	j = with(j, at("EUR", 0.5), command, events.Entry{Run: command.Run, Release: &events.Release{Fault: failed}})
	assert.InDelta(t, 232+0.5+15+100, j.Status().Cost.Amount, 1e-9, "the task that was lost is free")

	j = with(j, at("USD", 1), ran(events.Run{Usage: events.Usage{CPUMS: -9000}}), released)
	assert.Equal(t, &events.Cost{Amount: 2, Currency: "USD", SandboxSeconds: 2}, j.Status().Cost)
}
