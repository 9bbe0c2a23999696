package view

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/pkg/summary"
)

func TestValuesThatDifferLookDifferent(t *testing.T) {
	assert.Equal(t, []string{"a b", `"a  b"`, `"a b "`, `"a\u200bb"`, `""`, `"(not set)"`, "(not set)"}, told([]summary.Given{
		{Value: "a b"}, {Value: "a  b"}, {Value: "a b "}, {Value: "a\u200bb"}, {}, {Value: "(not set)"}, {Unset: true},
	}))
	prompt, lead := strings.Repeat("é", 500), "…"+strings.Repeat("é", 30)
	assert.Equal(t, []string{lead + "yes", lead + "no", lead}, told([]summary.Given{{Value: prompt + "yes"}, {Value: prompt + "no"}, {Value: prompt}}))
}
