package receipt

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
)

// A command is read back by the job file's own parser. If that refused one, its run could never be opened.
func TestAPlanIsReadBackWhateverItsCommandsHold(t *testing.T) {
	for _, text := range []string{
		"\x01\x1b\x7f", "\u0085\u009b", "\u2028\u2029\ufeff\ufffe\uffff", "😀\U0010ffff", `\ / " ' # <&>`, " a\r\n\tb ", "null", "~", "1", strings.Repeat("<", 1<<20),
	} {
		plan := PlanOf(contract.Job{Steps: []contract.Step{{Run: contract.Command{Shell: text}}, {Run: contract.Command{Args: []string{"echo", text, ""}}}, {Open: true}}})
		sealed, err := json.Marshal(plan)
		require.NoError(t, err)
		var read Plan
		require.NoError(t, json.Unmarshal(sealed, &read), "%.20q", text)
		assert.True(t, assert.ObjectsAreEqual(*plan, read), "%.20q", text)
	}
}
