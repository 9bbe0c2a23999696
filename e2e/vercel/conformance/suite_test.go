//go:build tools && linux

package conformance_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/vercel/standin"
	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/services/executor/sandbox/sandboxtest"
	"github.com/triplane-run/triplane/services/executor/vercel"
)

func targetOf(s *standin.Server) target {
	return target{
		Account: vercelapi.Account{
			BaseURL: s.URL,
			Token:   vercelapi.Setting{Value: standin.Token}, Team: vercelapi.Setting{Value: standin.Team}, Project: vercelapi.Setting{Value: standin.Project},
		},
		Options: vercel.Options{Plan: vercelapi.Plans["pro"], Grace: 2 * time.Second},
		Pause:   2 * time.Millisecond,
	}
}

// runSuite runs on a stand-in that is asked far more often than a team may ask Vercel.
func runSuite(t *testing.T, faults ...standin.Fault) {
	plan := standin.Pro
	plan.RequestsAMinute, plan.DeletesASecond = 1_000_000, 1_000
	s := standin.Start(t, standin.Options{Plan: plan})
	var injected []*standin.Injected
	for _, fault := range faults {
		injected = append(injected, s.Inject(fault))
	}
	subject := targetOf(s).subject(t, sandboxtest.Remote{Pace: 50 * time.Millisecond, Crowded: true}, func(_ *vercelapi.Client, name string) []string {
		return slices.DeleteFunc(s.Remains(), func(thing string) bool { return !strings.HasPrefix(strings.Fields(thing)[1], name) })
	})
	sandboxtest.Run(t, subject)
	assert.Empty(t, s.Remains())
	if len(s.Requests()) < 2000 {
		return // only some cases were chosen
	}
	for i, fault := range injected {
		assert.Positive(t, fault.Fired(), "%+v", faults[i])
	}
}

// The suite with faults covers all that this does, so only `make test-vercel` runs it.
func TestFullSuiteWithoutFaults(t *testing.T) { runSuite(t) }

// About one request in five goes wrong. The periods share no factor, so each fault meets each kind of request.
func TestToolSuiteWithFaults(t *testing.T) {
	runSuite(t,
		standin.Fault{Kind: standin.RateLimited, Every: 29},
		standin.Fault{Kind: standin.RateLimited, Every: 499, RetryAfter: time.Second},
		standin.Fault{Kind: standin.FailBefore, Every: 31, Status: 503},
		standin.Fault{Kind: standin.FailAfter, Every: 37},
		standin.Fault{Kind: standin.DropBefore, Every: 41},
		standin.Fault{Kind: standin.DropAnswer, Every: 43},
		standin.Fault{Kind: standin.CutStream, Every: 47},
		standin.Fault{Kind: standin.StreamClosed, Every: 53},
		standin.Fault{Kind: standin.EndStream, Op: standin.OpLogs, Every: 11},
	)
}
