package events_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func listing(n int, p contract.Problem) *events.Error {
	problems := slices.Repeat(contract.Problems{p}, n)
	return &events.Error{Code: events.Invalid, Message: problems.Error(), Problems: problems}
}

func TestARefusalIsShortWhateverItQuotes(t *testing.T) {
	for _, letter := range []string{"a", "<", "\x00", "é", "\xff"} {
		for _, length := range []int{40, 1000, 10_000} {
			long := strings.Repeat(letter, length)
			for _, refusal := range []*events.Error{
				events.Refuse(events.NotFound, "no %s: look again", strings.Repeat(long, 50)),
				listing(101, contract.Problem{File: long, Field: long, Message: "no " + long, Fix: long + ": look again"}),
			} {
				short := refusal.Abridged()
				text, err := json.Marshal(short)
				require.NoError(t, err)
				assert.Less(t, len(text), 64<<10)
				assert.Equal(t, refusal.Code, short.Code)
				assert.Contains(t, short.Message, ": look again")
			}
		}
	}
}

func TestAnOrdinaryRefusalIsSentWhole(t *testing.T) {
	for _, refusal := range []*events.Error{
		{Code: events.RateLimited, Message: "wait", RetryAfter: 3},
		listing(101, contract.Problem{Line: 7, Field: "steps[0].rnu", Message: "unknown field", Fix: `did you mean "run"?`}),
	} {
		assert.Equal(t, refusal, refusal.Abridged())
	}
}
