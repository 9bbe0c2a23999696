//go:build tools

package compose

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

var scaled = map[string]int{"executor": 4, "intake": 2, "scheduler": 2, "evidence": 2, "cleanup": 2}

// TestCompose is one deployment's life, so each part builds on those before it.
func TestCompose(t *testing.T) {
	apart(t, func(scratch string) {
		startEngine(t, scratch)
		importImages(t, scratch)
		weigh(t, filepath.Base(scratch))
		s := newStack(t, scratch)
		outside := newOutside(t)
		usher := newUsher(t, s)
		must := func(name string, part func(*testing.T)) {
			if !t.Run(name, part) {
				t.FailNow()
			}
		}

		var first harness.Seat
		var firstJob string
		must("one command brings it up", func(t *testing.T) {
			s.up(t, nil)
			s.fetchClient(t)
			token := s.compose(t, "run", "--rm", "--no-TTY", "cli", "token", "create", "ci", "--role", "submit")
			first = harness.Seat{Server: apiURL, CAFile: s.path("ca.pem"), Tenant: "default", Token: token}
			status := worldAt(t, first).RunJob("steps: [{name: greet, run: echo hello}]")
			require.Equal(t, events.Succeeded, status.State, status.Message)
			firstJob = status.ID
		})
		t.Setenv("TRIPLANE_CONFIG_DIR", s.configure(t, outside))
		must("it scales and keeps its keys and jobs", func(t *testing.T) {
			s.up(t, scaled)
			assert.Equal(t, "hello\n", worldAt(t, first).Evidence(firstJob).File("logs/greet.stdout"))
			executors, err := s.operator(t, "default").Executors(t.Context())
			require.NoError(t, err)
			require.Len(t, executors, scaled["executor"])
			for _, executor := range executors {
				assert.Equal(t, events.ExecutorReady, executor.State)
				assert.Empty(t, executor.Drivers[0].Gaps, "it can enforce every limit")
			}
			checkStreams(t, s)
		})
		t.Run("each container has only its privileges", func(t *testing.T) { checkPrivileges(t, s) })
		t.Run("each container has only its secrets", func(t *testing.T) { checkSecrets(t, s) })
		t.Run("each service has only its rights in S3", func(t *testing.T) { checkS3(t, s) })
		t.Run("one key sent to both intakes is one job", func(t *testing.T) { checkOneKey(t, s) })
		t.Run("another tenant cannot read a job", func(t *testing.T) { checkTenants(t, s, firstJob) })
		t.Run("a tenant gets accounts on NATS", func(t *testing.T) { addProducer(t, s) })
		t.Run("part of the suite passes while a NATS node is killed", func(t *testing.T) { runSuite(t, s, usher) })
		t.Run("a job reaches other systems", func(t *testing.T) { outside.check(t, s) })
		t.Run("a producer submits on NATS", func(t *testing.T) { checkProducer(t, s) })
		t.Run("every replica takes work and scaling down loses none", func(t *testing.T) {
			w := harness.New(t, harness.At(usher))
			held := fillExecutors(t, w)
			checkReplicas(t, s)
			checkScalingDown(t, s, w, held)
		})
		t.Run("an imported image runs on every driver", func(t *testing.T) { checkDrivers(t, s) })
		t.Run("down leaves nothing", func(t *testing.T) {
			s.keepLogs(t)
			s.compose(t, "down", "--volumes")
			assert.Empty(t, s.containers(t))
		})
	})
}

// worldAt is a user's machine with a token for the deployment.
func worldAt(t *testing.T, seat harness.Seat) *harness.World {
	return harness.New(t, harness.At(serveSeats(t, func() (harness.Seat, error) { return seat, nil }, nil)))
}

// stream is what a NATS node says of one.
type stream struct {
	Name    string
	Cluster struct {
		Leader   string
		Replicas []struct{ Current bool }
	}
}

// streams asks a node on its monitoring port, which listens only inside its container.
func (s *stack) streams(t *testing.T, node string) []stream {
	t.Helper()
	var answer struct {
		Accounts []struct {
			Streams []stream `json:"stream_detail"`
		} `json:"account_details"`
	}
	network := fmt.Sprintf("--net=/proc/%d/ns/net", s.containers(t, node)[0].State.Pid)
	said := run(t, "nsenter", network, "curl", "--silent", "--fail", "--noproxy", "*", "http://127.0.0.1:8222/jsz?streams=true")
	require.NoError(t, json.Unmarshal([]byte(said), &answer))
	var all []stream
	for _, account := range answer.Accounts {
		all = append(all, account.Streams...)
	}
	return all
}

func checkStreams(t *testing.T, s *stack) {
	streams := s.streams(t, "nats-1")
	require.NotEmpty(t, streams)
	for _, stream := range streams {
		assert.Len(t, stream.Cluster.Replicas, 2, "%s has two replicas beside its leader", stream.Name)
	}
}

// checkReplicas also shows that none of them was restarted, since the counts would have been lost.
func checkReplicas(t *testing.T, s *stack) {
	for service, count := range scaled {
		replicas := s.containers(t, service)
		require.Len(t, replicas, count)
		for _, c := range replicas {
			assert.Zero(t, c.RestartCount, "%s has not crashed", c.Name)
			metrics, err := get("http://" + c.address() + ":9700/metrics")
			require.NoError(t, err)
			handled := regexp.MustCompile(`(?m)^triplane_handled_total\{.*\} [1-9].*`).FindAllString(metrics, -1)
			// Work counts once it ends, and an executor may have only held jobs. fillExecutors saw that each has one.
			if service != "executor" {
				assert.NotEmpty(t, handled, "%s took work", c.Name)
			}
			t.Logf("%s: %s", c.Name, strings.ReplaceAll(strings.Join(handled, " "), "triplane_handled_total", ""))
		}
	}
}

// fillExecutors holds more jobs than all executors but one have slots for.
func fillExecutors(t *testing.T, w *harness.World) []string {
	ids := make([]string, (scaled["executor"]-1)*slots+1)
	for i := range ids {
		ids[i] = w.Submit("steps:\n  - run: echo once >>log\n  - run: " + harness.Hold + "\n  - {name: last, run: cat log}")
	}
	w.AwaitHold(len(ids))
	hosts := map[string]bool{}
	for _, id := range ids {
		log, err := w.Client().History(t.Context(), id)
		require.NoError(t, err)
		for _, entry := range log {
			if entry.Attempt != nil {
				hosts[entry.Attempt.Host] = true
			}
		}
	}
	assert.Len(t, hosts, scaled["executor"], "each executor has a name of its own, and a job")
	return ids
}

// checkScalingDown also brings the dead node back, as any `up` does.
func checkScalingDown(t *testing.T, s *stack, w *harness.World, ids []string) {
	scaling := w.Program("docker-compose", "--project-directory", s.dir, "up", "--detach", "--wait", "--wait-timeout", "300", "--scale", "executor=2")
	scaling.Env, w.Patience = os.Environ(), 2*w.Patience
	operator := s.operator(t, "default") // it inspects the containers, so it comes before any is removed
	up := w.Launch(scaling)
	w.Eventually("an executor drains", func() bool {
		executors, _ := operator.Executors(t.Context()) // the intakes are scaled down too
		return len(executors) > 0 && !allReady(executors)
	})
	w.KeepReleasing()
	up.Wait().OK()

	for _, id := range ids {
		status := w.Await(id, harness.Final)
		assert.Equal(t, events.Succeeded, status.State, status.Message)
		assert.Equal(t, 1, status.Attempt, "a drain costs no attempt")
		assert.Equal(t, "once\n", w.Evidence(id).File("logs/last.stdout"))
	}
	assert.Empty(t, w.Leaks())
	assert.Len(t, s.containers(t, "executor"), 2)
	for _, node := range s.containers(t, "nats-1", "nats-2", "nats-3") {
		assert.Equal(t, "healthy", node.State.Health.Status, "%s has caught up", node.Name)
	}
}

func allReady(executors []events.Executor) bool {
	for _, executor := range executors {
		if executor.State != events.ExecutorReady {
			return false
		}
	}
	return true
}
