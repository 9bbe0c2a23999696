package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/roots"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

// UsherVariable points every world at a deployment that already runs, in place of a server of its own. It
// holds the URL of an usher, which answers GET /seat with a Seat that nobody has had, and GET /files/TENANT
// with what the deployment stores for that tenant's jobs, named as in a data directory.
//
// The deployment's sandboxes must run on this machine, where Hold and Leaks can see them.
const UsherVariable = "TRIPLANE_E2E_USHER"

// Seat is a caller's way into a deployment.
type Seat struct {
	Server, CAFile        string
	Tenant, PolicyVersion string
	// Caller is who holds the Token.
	Caller, Token string
}

// deployment is where a world's jobs run, if not in processes of its own.
type deployment struct {
	api   *client.Client
	usher string
	// ours remembers, for each job that was seen to have a sandbox, whether it is the world's.
	ours sync.Map
}

// At makes a world whose commands are clients of a deployment.
func At(usher string) Option { return func(w *World) { w.deployment = &deployment{usher: usher} } }

func (w *World) takeSeat() {
	w.t.Helper()
	seat, err := ask[Seat](w.deployment.usher + "/seat")
	require.NoError(w.t, err)
	w.Tenant, w.PolicyVersion, w.Caller = seat.Tenant, seat.PolicyVersion, seat.Caller
	w.deployment.api = w.Connect(seat)
	w.Setenv("TRIPLANE_SERVER", seat.Server)
	w.Setenv("TRIPLANE_CA_FILE", seat.CAFile)
	w.Setenv("TRIPLANE_TOKEN", seat.Token)
}

// Connect returns a client for a seat, which need not be the world's own.
func (w *World) Connect(seat Seat) *client.Client {
	w.t.Helper()
	transport, err := roots.Transport(seat.CAFile)
	require.NoError(w.t, err)
	w.t.Cleanup(transport.CloseIdleConnections)
	return &client.Client{Server: seat.Server, Token: seat.Token, HTTP: &http.Client{Transport: transport}, Patience: w.Patience}
}

// needsOwnServer keeps a test from passing on a deployment without what it asked for.
func (w *World) needsOwnServer(what string) {
	w.t.Helper()
	if w.deployment != nil {
		w.t.Fatalf("%s needs a server of the test's own: list the test in e2e/compose/local_test.go", what)
	}
}

var sandboxCgroup = regexp.MustCompile(`/triplane-(\w+)-\d+-`)

// runs reports whether a process is a command of one of the world's jobs.
func (d *deployment) runs(pid int) bool {
	cgroups, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cgroup") // it may have ended
	return d.owns(string(cgroups))
}

// owns reports whether a cgroup is that of one of the world's jobs. No other tenant can see those.
func (d *deployment) owns(cgroup string) bool {
	match := sandboxCgroup.FindStringSubmatch(cgroup)
	if match == nil {
		return false
	}
	ours, known := d.ours.Load(match[1])
	if !known {
		_, err := d.api.Status(context.Background(), match[1])
		// If there is no telling, then the doubt shows as a leak.
		refusal, refused := errors.AsType[*events.Error](err)
		ours = !refused || refusal.Code != events.NotFound
		d.ours.Store(match[1], ours)
	}
	return ours == true
}

func (w *World) deployedFiles() []string {
	files, err := ask[[]string](w.deployment.usher + "/files/" + w.Tenant)
	require.NoError(w.t, err)
	return files
}

// cancelAll frees the deployment's slots for other worlds.
func (w *World) cancelAll() {
	ctx := context.WithoutCancel(w.t.Context())
	jobs, err := w.deployment.api.List(ctx, client.Filter{})
	if err != nil {
		w.t.Errorf("list the jobs to cancel: %v", err) // the rest of the world must still be removed
	}
	for _, job := range jobs {
		if !job.State.Final() {
			_, _ = w.deployment.api.Cancel(ctx, job.ID, events.Cancel{}) // it may have ended since
		}
	}
}

func ask[T any](url string) (answer T, err error) {
	response, err := http.Get(url)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("the usher answered %s with %s", url, response.Status)
	}
	return answer, json.NewDecoder(response.Body).Decode(&answer)
}
