package vercelapi

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
)

func (c *Client) byName(method, name string) request {
	return request{method: method, path: "/v2/sandboxes/" + url.PathEscape(name), query: url.Values{"projectId": {c.account.Project.Value}}}
}

// Create makes a sandbox and boots it. After a try whose outcome is unknown, it takes a sandbox with the same name
// and tags for its own. Any other of that name gives ErrNameTaken. After an error the sandbox may exist: Delete it.
func (c *Client) Create(ctx context.Context, spec CreateRequest) (Instance, error) {
	if spec.Name == "" {
		return Instance{}, fmt.Errorf("%w: a sandbox needs a name", ErrInvalid)
	}
	spec.FailoverRegions = append([]string{}, spec.FailoverRegions...) // left out, the project's default would apply
	path := "/v3/sandboxes"
	if spec.Runtime != "" {
		path = "/v2/sandboxes"
	}
	r := post(path, struct {
		Project string `json:"projectId"`
		CreateRequest
	}{c.account.Project.Value, spec})
	r.secrets = spec.NetworkPolicy.secrets()

	find := func(doubt bool) (Instance, error) {
		found, err := c.Get(ctx, spec.Name)
		if err == nil && (!doubt || !maps.Equal(found.Sandbox.Tags, spec.Tags)) {
			return Instance{}, fmt.Errorf("the Vercel sandbox %s: %w", spec.Name, ErrNameTaken)
		}
		return found, err
	}
	return retry(ctx, c, func(doubt bool) (Instance, error) {
		if doubt {
			if found, err := find(doubt); !errors.Is(err, ErrNotFound) {
				return found, err
			}
		}
		made, err := once[Instance](ctx, c, r)
		if errors.Is(err, ErrInvalid) { // a name that is taken has no code of its own
			if found, err := find(doubt); !errors.Is(err, ErrNotFound) {
				return found, err
			}
		}
		return made, err
	})
}

// Get boots nothing.
func (c *Client) Get(ctx context.Context, name string) (Instance, error) {
	r := c.byName(http.MethodGet, name)
	r.query.Set("resume", "false")
	return call[Instance](ctx, c, r)
}

// Update changes a sandbox's record. Only tests do, to leave what Purge must find.
func (c *Client) Update(ctx context.Context, name string, change UpdateRequest) (Sandbox, error) {
	r := c.byName(http.MethodPatch, name)
	r.body = post("", change).body
	reply, err := call[Instance](ctx, c, r)
	return reply.Sandbox, err
}

// Delete stops a sandbox and removes it. It succeeds for one that is not there. It does not have Vercel remove
// "orphan" snapshots too, which might take in the one that the sandbox started from.
func (c *Client) Delete(ctx context.Context, name string) error {
	r := c.byName(http.MethodDelete, name)
	_, err := retry(ctx, c, func(bool) (struct{}, error) {
		reply, err := once[struct{}](ctx, c, r)
		if errors.Is(err, ErrStopped) {
			err = lost{err} // its VM is on its way down
		}
		return reply, err
	})
	return unless(err, ErrNotFound)
}

// Purge deletes a sandbox, and the snapshots that were taken of its own VMs. The sandbox goes last, since only it
// shows whose those are.
func (c *Client) Purge(ctx context.Context, sandbox Sandbox) error {
	sessions, err := c.Sessions(ctx, sandbox.Name)
	if unless(err, ErrNotFound) != nil { // only the delete's own 404 shows that the sandbox is gone
		return err
	}
	for _, session := range sessions {
		if sandbox.Persistent && !session.Status.Ended() { // its stop takes one more
			if _, err := c.VM(session.ID).Stop(ctx); unless(err, ErrNotFound) != nil {
				return err
			}
		}
	}
	snapshots, err := c.Snapshots(ctx, sandbox.Name)
	if unless(err, ErrNotFound) != nil {
		return err
	}
	for _, snapshot := range snapshots {
		if snapshot.Usable() && slices.ContainsFunc(sessions, func(s Session) bool { return s.ID == snapshot.SourceSessionID }) {
			if err := c.DeleteSnapshot(ctx, snapshot.ID); err != nil {
				return err
			}
		}
	}
	return c.Delete(ctx, sandbox.Name)
}

func unless(err error, harmless ...error) error {
	if slices.ContainsFunc(harmless, func(kind error) bool { return errors.Is(err, kind) }) {
		return nil
	}
	return err
}

// Filter narrows a list of sandboxes. Tag is written key:value.
type Filter struct{ NamePrefix, Tag string }

// Sandboxes lists the project's.
func (c *Client) Sandboxes(ctx context.Context, f Filter) ([]Sandbox, error) {
	query := url.Values{"project": {c.account.Project.Value}}
	if f.NamePrefix != "" {
		query["namePrefix"], query["sortBy"] = []string{f.NamePrefix}, []string{"name"}
	}
	if f.Tag != "" {
		query.Set("tags", f.Tag)
	}
	return list(ctx, c, "/v2/sandboxes", query, func(p page) []Sandbox { return p.Sandboxes })
}

// Sessions lists the VMs that a sandbox has had, the newest first.
func (c *Client) Sessions(ctx context.Context, name string) ([]Session, error) {
	query := url.Values{"project": {c.account.Project.Value}, "name": {name}}
	return list(ctx, c, "/v2/sandboxes/sessions", query, func(p page) []Session { return p.Sessions })
}

// Check asks, once and at no cost, whether the token may use the project's sandboxes.
func (c *Client) Check(ctx context.Context) error {
	_, err := once[page](ctx, c, get("/v2/sandboxes", url.Values{"project": {c.account.Project.Value}, "limit": {"1"}}))
	if errors.Is(err, ErrNotFound) {
		return fmt.Errorf("%w. %s", err, c.account.advice())
	}
	return err
}

// Plan asks once for the name of the team's plan.
func (c *Client) Plan(ctx context.Context) (string, error) {
	type billing struct {
		Plan string `json:"plan"`
	}
	team, err := once[struct {
		Billing billing `json:"billing"`
	}](ctx, c, get("/v2/teams/"+url.PathEscape(c.account.Team.Value), nil))
	return team.Billing.Plan, err
}

type page struct {
	Sandboxes  []Sandbox  `json:"sandboxes"`
	Sessions   []Session  `json:"sessions"`
	Snapshots  []Snapshot `json:"snapshots"`
	Pagination struct {
		Next string `json:"next"`
	} `json:"pagination"`
}

// mostPages has room for ten times the sandboxes that any plan lets a team run.
const mostPages = 2000

// list reads every page before it returns, so that a caller who deletes as it goes moves no cursor.
func list[T any](ctx context.Context, c *Client, path string, query url.Values, items func(page) []T) (all []T, err error) {
	query.Set("limit", "50")
	for seen := map[string]bool{}; ; {
		p, err := call[page](ctx, c, get(path, query))
		if err != nil {
			return nil, err
		}
		all = append(all, items(p)...)
		switch next := p.Pagination.Next; {
		case next == "":
			return all, nil
		case seen[next]:
			return nil, fmt.Errorf("the pages of Vercel's %s go round in a circle", path)
		case len(seen)+1 == mostPages:
			return nil, fmt.Errorf("the list of Vercel's %s has more than %d pages", path, mostPages)
		default:
			seen[next] = true
			query.Set("cursor", next)
		}
	}
}
