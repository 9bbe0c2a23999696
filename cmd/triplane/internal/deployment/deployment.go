// Package deployment writes a deployment's keys, certificates and config files into a folder.
package deployment

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"embed"
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"text/template"

	"github.com/nats-io/nkeys"

	"github.com/triplane-run/triplane/internal/accounts"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/evidence"
)

// Plan is what a deployment is made from. Each run adds its tenants and hosts to those of earlier runs, and takes
// from them what it leaves unsaid.
type Plan struct {
	// Tenants are those that get accounts on NATS.
	Tenants []string `json:"tenants"`
	Nodes   []Node   `json:"nodes"`
	// Hosts are further names by which callers reach the API and NATS.
	Hosts []string `json:"hosts,omitempty"`
	// NodeDir is where a node sees its own folder, and StoreDir where a stock server keeps its streams.
	NodeDir  string `json:"node_dir,omitempty"`
	StoreDir string `json:"store_dir,omitempty"`
}

// Result says what a run did, by paths within the folder.
type Result struct {
	Plan
	Wrote []string `json:"wrote"`
	// Edited lists the config files that are not as init wrote them, and so were left alone.
	Edited []string `json:"edited"`
	// NewAccounts says that a tenant was added to those of an earlier run.
	NewAccounts bool `json:"new_accounts"`
}

// ConfigFile is the name of the services' config.
const ConfigFile = "triplane.yaml"

//go:embed *.tmpl
var templateFiles embed.FS

var templates = sync.OnceValue(func() *template.Template { return template.Must(template.ParseFS(templateFiles, "*.tmpl")) })

// Write makes what dir lacks of a deployment. It replaces no key, and no config file that was edited.
func Write(dir string, asked Plan) (Result, error) {
	if err := asked.check(); err != nil {
		return Result{}, err
	}
	f, err := open(dir)
	if err != nil {
		return Result{}, err
	}
	defer f.close()
	earlier := len(f.Tenants)
	f.Plan = asked.over(f.Plan)
	w := writer{folder: f, keys: map[string]string{}}
	if w.authority, err = f.authority(); err != nil {
		return Result{}, err
	}
	for _, step := range []func() error{f.remember, w.users, w.intake, w.signingKey, w.nodes, w.config} {
		if err := step(); err != nil {
			return Result{}, err
		}
	}
	return Result{Plan: f.Plan, Wrote: f.wrote, Edited: f.edited, NewAccounts: earlier > 0 && len(f.Tenants) > earlier}, nil
}

func (p Plan) check() error {
	for _, tenant := range p.Tenants {
		if !events.ValidTenant(tenant) {
			return events.Refuse(events.Invalid, "%q cannot name a tenant: use up to 40 lower-case letters, digits, - and _, and start with a letter or a digit", tenant)
		}
	}
	for _, host := range p.Hosts {
		if !validHost(host) {
			return events.Refuse(events.Invalid, "--host %q is not a host name or an IP address", host)
		}
	}
	for _, dir := range []string{p.NodeDir, p.StoreDir} {
		if dir != "" && !path.IsAbs(dir) {
			return events.Refuse(events.Invalid, "%s must be an absolute path, since nats-server takes others from its working directory", dir)
		}
	}
	return checkNodes(p.Nodes)
}

func (p Plan) over(earlier Plan) Plan {
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	p.Tenants, p.Hosts = union(p.Tenants, earlier.Tenants), union(p.Hosts, earlier.Hosts)
	p.NodeDir, p.StoreDir = cmp.Or(p.NodeDir, earlier.NodeDir), cmp.Or(p.StoreDir, earlier.StoreDir)
	if len(p.Tenants) == 0 {
		p.Tenants = []string{events.DefaultTenant}
	}
	if len(p.Nodes) == 0 {
		p.Nodes = earlier.Nodes
	}
	if len(p.Nodes) == 0 {
		p.Nodes = []Node{{Host: "localhost", Port: defaultPort, RoutePort: defaultPort + routeOffset}}
	}
	return p
}

type writer struct {
	*folder
	authority *authority
	// keys has each user's public key.
	keys map[string]string
}

func (w writer) users() error {
	homes := map[string]string{}
	for _, user := range accounts.Users() {
		homes[user] = path.Join("secrets", user)
	}
	for _, audience := range bus.AudiencesOf(w.Tenants...) {
		homes[audience.Account()] = path.Join("tenants", audience.Tenant, audience.Role)
	}
	for user, home := range homes {
		name := path.Join(home, "nats.nk")
		seed, err := w.secret(name, newSeed)
		if err != nil {
			return err
		}
		key, err := nkeys.ParseDecoratedUserNKey(seed)
		if err != nil {
			return w.damaged(name, err)
		}
		if w.keys[user], err = key.PublicKey(); err != nil {
			return err
		}
		if err := w.put(path.Join(home, caFile), w.authority.pem, public); err != nil {
			return err
		}
	}
	return nil
}

func newSeed() ([]byte, error) {
	key, err := nkeys.CreateUser()
	if err != nil {
		return nil, err
	}
	return key.Seed()
}

func newToken() ([]byte, error) { return []byte(rand.Text()), nil }

func (w writer) intake() error {
	_, err := w.secret("secrets/intake/operator.token", newToken)
	return errors.Join(err, w.certify(w.authority, "secrets/intake", w.Hosts, serves))
}

func (w writer) signingKey() error {
	key, err := evidence.MakeKey(w.path("secrets/evidence"))
	if err != nil {
		return err
	}
	return w.put("evidence.pub", key, public)
}

// nodeView is what a node's config is written from.
type nodeView struct {
	Node
	Name, Dir, StoreDir, RoutePassword string
	Peers                              []Node
}

func (w writer) nodes() error {
	rights, err := accounts.Config(w.Tenants, w.keys)
	if err != nil {
		return err
	}
	password, err := w.secret("secrets/ca/route.token", newToken)
	if err != nil {
		return err
	}
	for i, node := range w.Nodes {
		name := "n" + strconv.Itoa(i+1)
		home := path.Join("nats", name)
		view := nodeView{
			Node: node, Name: name, Dir: cmp.Or(w.NodeDir, w.path(home)), RoutePassword: string(bytes.TrimSpace(password)),
			Peers: slices.Delete(slices.Clone(w.Nodes), i, i+1),
		}
		view.StoreDir = cmp.Or(w.StoreDir, filepath.Join(view.Dir, "data"))
		err := errors.Join(
			w.certify(w.authority, home, append([]string{node.Host}, w.Hosts...), servesAndDials),
			w.put(path.Join(home, caFile), w.authority.pem, public),
			w.put(path.Join(home, "accounts.conf"), rights, private),
			w.offer(path.Join(home, "server.conf"), private, func(text *bytes.Buffer) error {
				return templates().ExecuteTemplate(text, "server.conf.tmpl", view)
			}))
		if err != nil {
			return err
		}
	}
	return nil
}

func (w writer) config() error {
	return w.offer(ConfigFile, public, func(text *bytes.Buffer) error {
		return templates().ExecuteTemplate(text, "triplane.yaml.tmpl", w.Plan)
	})
}
