package drive

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/triplane-run/triplane/pkg/contract"
)

func someMounts(t *rapid.T) (mounts []contract.Drive) {
	for _, name := range []string{"a", "b", "c"} {
		if mode := rapid.SampledFrom([]contract.Access{contract.None, contract.Read, contract.Write}).Draw(t, name); mode != contract.None {
			mounts = append(mounts, contract.Drive{Name: name, Mode: mode})
		}
	}
	return mounts
}

func TestClaimsExcludeEachOtherAndNeverDeadlock(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var table Table
		held := map[string]bool{}
		for n := range 30 {
			if len(table.Claims) > 0 && rapid.Bool().Draw(t, "release") {
				table.release(time.Time{}, rapid.SampledFrom(table.Claims).Draw(t, "claim").Job)
			} else {
				table.Claims = append(table.Claims, claimOf(fmt.Sprint(n), someMounts(t)))
			}

			var written, used []string
			for i, c := range table.Claims {
				holds := table.holds(c.Job)
				require.True(t, holds || i > 0 && !held[c.Job], "the first never waits, and a holder stays one")
				if held[c.Job] = holds; holds {
					written, used = append(written, c.Writes...), slices.Concat(used, c.Reads, c.Writes)
				}
			}
			for _, name := range written {
				require.Len(t, slices.DeleteFunc(slices.Clone(used), func(other string) bool { return other != name }), 1, "a writer is alone")
			}
		}
	})
}
