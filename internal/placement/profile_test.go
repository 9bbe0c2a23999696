package placement

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
)

var undelegated = Profile{
	Driver: "native", Isolation: contract.Namespace, ImagePaths: []string{"/usr"},
	Gaps: map[string]string{"cpu": "no cgroup", "memory": "no cgroup"},
}

func TestAContractThatAsksForMoreIsRefusedByField(t *testing.T) {
	var fields []string
	for _, problem := range undelegated.Unenforceable(contract.ExecutionPlane{
		Isolation: contract.MicroVM, Resources: contract.Resources{Memory: contract.GiB, Disk: contract.GiB},
		Filesystem: contract.Filesystem{Write: []string{"/usr/lib", "/usrdata", "/"}},
	}) {
		fields = append(fields, problem.Field[len("agent_compute_contract.execution_plane."):])
	}
	require.Equal(t, []string{"filesystem.write[0]", "filesystem.write[2]", "isolation", "resources.memory"}, fields)
	require.Empty(t, undelegated.Unenforceable(contract.ExecutionPlane{Isolation: contract.Namespace}))
}

func TestDefaultsThatCannotHoldAreStated(t *testing.T) {
	resources, gaps := undelegated.Envelope(contract.Resources{Disk: contract.GiB})
	require.Equal(t, contract.Resources{Disk: contract.GiB, Processes: 4096}, resources)
	require.Equal(t, []string{"no limit on cpu, memory: no cgroup"}, gaps)
}
