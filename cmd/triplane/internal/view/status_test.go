package view

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/pkg/events"
)

func TestBlockedSaysWhereWhyAndWhatToDo(t *testing.T) {
	var out strings.Builder
	NewScreen(&out).Blocked([]events.Blocked{
		{Host: "a.test", Reason: "not_allowed", Count: 1, Allow: "a.test"},
		{Host: "b.test", Port: 443, Reason: "credential_rate", Count: 3, Step: "agent", Method: "POST", Path: "/v1/chat"},
		{Host: "c.test", Port: 22, Reason: "deny_rule", Count: 1, Step: "unit", OfflineCheck: true},
		{Host: "d.test", Port: 443, Reason: "not_in_step", Count: 1, Step: "unit", OfflineCheck: true, More: 7},
	})
	assert.Equal(t, `triplane: blocked a.test: the contract does not allow this host and port (not_allowed)
  to allow it: execution_plane.network.allow: ["a.test"], or --allow a.test
triplane: blocked b.test:443 3 times in step agent, POST /v1/chat: the credential's rate is used up (credential_rate)
  to allow it: send fewer requests, or raise the credential's rate in the operator's config
triplane: blocked c.test:22 in step unit: the contract's deny list covers it (deny_rule)
triplane: blocked d.test:443 in step unit: the step's network list leaves it out (not_in_step)
  to allow it: checks default to deny_all, so list "d.test:443" in this check's own network
triplane: denials not shown: 7 more; see network.jsonl in the evidence
`, out.String())
}
