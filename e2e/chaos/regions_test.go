//go:build tools

package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/blob/s3/s3test"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/natsd/disktest"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const doomed, north, south = "west", "north", "south"

// region is a machine with a NATS node and one of each service, and a copy of the evidence.
type region struct {
	*harness.World
	name string
	// host is a loopback address of its own, so that it can use the usual ports.
	host     string
	evidence config.S3
	executor *member
	// cuts counts the partitions that it is in. A lost region's is never mended.
	cuts atomic.Int32
}

// geography is three regions, set up by `triplane init`, and the cables between them. Working files lie in a
// bucket that belongs to none of them.
type geography struct {
	t       *testing.T
	w       *harness.World
	cluster *cluster
	regions []*region
	s3      *s3test.Server
	blobs   config.S3

	// held counts the bytes that met a cut cable, and heldByPartitions those that did before the loss.
	held             atomic.Int64
	heldByPartitions int64
	partitions       []partition
	// lostAt is when the doomed region was lost, and sealed the jobs that had ended by then.
	lostAt time.Time
	sealed []events.Status
	// stranded is the id of the strandedJob.
	stranded string
}

type partition struct {
	region   *region
	from, to time.Time
}

func newGeography(t *testing.T, w *harness.World, c *cluster, o *outside, disk disktest.Disk) *geography {
	g := &geography{t: t, w: w, cluster: c, s3: s3test.Start(t)}
	g.blobs = g.s3.Bucket(t)
	init := []string{"init", "team"}
	network := fmt.Sprintf("127.%d.%d.", 1+rand.IntN(254), rand.IntN(256))
	for i, name := range []string{doomed, north, south} {
		r := &region{World: newMachine(t), name: name, host: fmt.Sprint(network, i+1), evidence: g.s3.LockedBucket(t)}
		g.regions, init = append(g.regions, r), append(init, "--node", r.host)
	}
	onDisk(g.named(south).World, disk)
	// Cleanups run in reverse, and the services must have ended before their machines are removed.
	t.Cleanup(c.supervisors.Wait)
	w.Run(init...).OK()

	common := g.config() + o.config
	for i, r := range g.regions {
		r.Setenv("TRIPLANE_CONFIG", w.Write(r.name+".yaml", g.wire(r, fmt.Sprintf("team/nats/n%d/server.conf", i+1))+common))
		c.start(r.World, "nats", "--nats-config", w.Path(fmt.Sprintf("team/nats/n%d/server.conf", i+1)))
	}
	g.regions[0].Run("provision").OK()
	for _, r := range g.regions {
		for _, service := range []string{"scheduler", "evidence", "cleanup"} {
			c.start(r.World, service)
		}
		c.start(r.World, "intake", "--listen", r.host+":7700")
		r.executor = c.start(r.World, "executor", "--pool", r.name)
	}
	return g
}

// showQueues logs what each node knows of the streams and their consumers, which is where a stall shows.
func (g *geography) showQueues() {
	for _, r := range g.regions {
		response, err := (&http.Client{Timeout: 10 * time.Second}).Get("http://" + r.host + ":8222/jsz?acc=services&consumers=true")
		if err != nil {
			g.t.Logf("%s: %v", r.name, err)
			continue
		}
		type group struct{ Leader string }
		var node struct {
			Accounts []struct {
				Streams []struct {
					Name    string
					Cluster group
					State   struct {
						Messages int
						Last     int `json:"last_seq"`
					}
					Consumers []struct {
						Name    string
						Cluster group
						Pending int `json:"num_pending"`
						Unacked int `json:"num_ack_pending"`
						Pulls   int `json:"num_waiting"`
					} `json:"consumer_detail"`
				} `json:"stream_detail"`
			} `json:"account_details"`
		}
		require.NoError(g.t, errors.Join(json.NewDecoder(response.Body).Decode(&node), response.Body.Close()))
		for _, account := range node.Accounts {
			for _, stream := range account.Streams {
				g.t.Logf("%s: %+v", r.name, stream)
			}
		}
	}
}

// config is what all regions share.
func (g *geography) config() string {
	var pools, copies []string
	for _, r := range g.regions {
		at := r.evidence
		at.Endpoint = "http://" + relay{to: strings.TrimPrefix(at.Endpoint, "http://"), cut: r.cutOff, held: &g.held}.open(g.t)
		pools = append(pools, fmt.Sprintf("%s: {region: %[1]s}", r.name))
		copies = append(copies, fmt.Sprintf("{region: %s, s3: %s}", r.name, s3test.YAML(at)))
	}
	return fmt.Sprintf(`
tls: {cert_file: team/secrets/intake/cert.pem, key_file: team/secrets/intake/key.pem}
operator: {credential: operator}
credentials:
  operator: {from_file: team/secrets/intake/operator.token}
  %s: {from_file: %q}
tenants: {default: {}}
policy:
  version: "1"
  ceilings:
    all: {tenants: ["*"], self_approval: true, repositories: ["*"], actions: ["*"], max_attempts: 100}
pools: {%s}
stores:
  signing_key: team/secrets/evidence/signing.key
  blobs: {default: {s3: %s}}
  evidence: {immutable_job_artifacts: {copies: [%s]}}
`, s3test.Credential, g.s3.SecretFile, strings.Join(pools, ", "), s3test.YAML(g.blobs), strings.Join(copies, ", "))
}

// wire leads a region's connections to the other nodes through relays. It edits the config of the region's
// node, and returns the section for its services.
func (g *geography) wire(r *region, nodeConfig string) string {
	node, urls := g.w.Read(nodeConfig), []string{"tls://" + r.host + ":4222"}
	edit := func(from, to string) {
		require.Contains(g.t, node, from)
		node = strings.Replace(node, from, to, 1)
	}
	// Nodes tell each other their addresses, which would lead round the relays.
	edit(`advertise: "`+r.host+`:6222"`, `advertise: "`+r.host+`:1"`)
	for _, other := range g.regions {
		if other == r {
			continue
		}
		cable := func(port string) string {
			return relay{to: other.host + port, cut: func() bool { return r.cutOff() || other.cutOff() }, held: &g.held}.open(g.t)
		}
		edit("@"+other.host+":6222", "@"+cable(":6222"))
		urls = append(urls, "tls://"+cable(":4222"))
	}
	g.w.Write(nodeConfig, fmt.Sprintf("%s\nhttp: %q\n", node, r.host+":8222"))
	return fmt.Sprintf(`nats: {url: %q, ca_file: team/ca.pem, key_file: "team/secrets/{service}/nats.nk", replicas: 3}`, strings.Join(urls, ","))
}

func (r *region) cutOff() bool { return r.cuts.Load() > 0 }

func (g *geography) named(name string) *region {
	return g.regions[slices.IndexFunc(g.regions, func(r *region) bool { return r.name == name })]
}

func (g *geography) machines() []*harness.World {
	var machines []*harness.World
	for _, r := range g.regions {
		machines = append(machines, r.World)
	}
	return machines
}

// client dials any region's intake, even one that is cut off from the rest.
func (g *geography) client() *client.Client {
	api := g.w.Connect(harness.Seat{
		Server: "https://localhost", CAFile: g.w.Path("team/ca.pem"), Token: strings.TrimSpace(g.w.Read("team/secrets/intake/operator.token")),
	})
	transport := api.HTTP.Transport.(*http.Transport)
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true) // HTTP/2 would send every call to one intake
	transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, g.regions[rand.IntN(len(g.regions))].host+":7700")
	}
	return api
}

// partition cuts a region off from the others, for long enough that its jobs may fail over. Its processes run on.
// Once a region is lost, that leaves no node with a quorum.
func (g *geography) partition(m *mischief, r *region) {
	length := m.tooLong + 15*time.Second
	g.partitions = append(g.partitions, partition{r, time.Now(), time.Now().Add(length)})
	r.cuts.Add(1)
	m.thawing.Go(func() {
		time.Sleep(length)
		r.cuts.Add(-1)
	})
}

// strandedJob runs in a region as that is lost, and may run nowhere else.
const strandedJob = `
steps: [{name: held, run: [sleep, "901"]}]
agent_compute_contract: {control_plane: {max_attempts: 100}, execution_plane: {region: %s}}`

// lose ends the doomed region's processes, node and copy of the evidence for good, in the midst of a job.
func (g *geography) lose(m *mischief, api *client.Client) {
	m.thawing.Wait()
	g.heldByPartitions = g.held.Load()
	r := g.named(doomed)
	var err error
	g.sealed, err = api.List(g.t.Context(), client.Filter{Limit: *jobCount})
	require.NoError(g.t, err)
	g.sealed = slices.DeleteFunc(g.sealed, func(s events.Status) bool { return !s.State.Final() })

	file, err := contract.Parse("job.yaml", fmt.Appendf(nil, strandedJob, doomed))
	require.NoError(g.t, err)
	stranded, err := api.Submit(g.t.Context(), file.Job)
	require.NoError(g.t, err)
	g.stranded = stranded.ID
	r.Eventually("the stranded job runs", func() bool {
		return slices.ContainsFunc(r.Running(), func(p harness.Running) bool { return slices.Equal(p.Args, []string{"sleep", "901"}) })
	})

	r.cuts.Add(1)
	g.lostAt = time.Now()
	for _, member := range g.cluster.living() {
		if member.machine == r.World {
			member.end()
		}
	}
}
