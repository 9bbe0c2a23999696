//go:build linux && tools

package sdk

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/vercel/standin"
	api "github.com/triplane-run/triplane/internal/vercelapi"
)

// onlyOurs are reads that Triplane adds to an operation, and onlyTheirs those that the SDK adds.
var (
	onlyOurs = map[string]standin.Op{
		"extend": standin.OpGetSession, // to add no more than is missing
		"follow": standin.OpGetCommand, // to tell a stream's end from a cut
	}
	onlyTheirs = map[string]string{
		"write input": "{}", // for the offset, which Triplane counts itself
	}
)

// TestToolOurRequestsMatchTheSDKs compares method, path, query, headers and body, each side on a server of its own.
func TestToolOurRequestsMatchTheSDKs(t *testing.T) {
	t.Parallel()
	s := standin.Start(t, standin.Options{})
	node(t, s, "operations.js")
	theirs := map[string][]string{}
	for _, r := range s.Requests() {
		name := r.Header.Get("x-operation")
		if body, ok := onlyTheirs[name]; !ok || body != string(r.Body) {
			theirs[name] = append(theirs[name], describe(t, r))
		}
	}

	ours := perform(t, standin.Start(t, standin.Options{}))
	require.Equal(t, slices.Sorted(maps.Keys(theirs)), slices.Sorted(maps.Keys(ours)))
	for name, want := range theirs {
		assert.Equal(t, want, slices.Compact(ours[name]), name)
	}
}

var ids = regexp.MustCompile(`\b(sbx|cmd|snap|drv)_[0-9a-z]{20}\b`)

// describe writes a request so that equal ones read the same, whatever their ids and the order of their fields.
func describe(t *testing.T, r standin.Request) string {
	text := fmt.Sprintf("%s %s?%s answered %d\n", r.Method, r.Path, r.Query.Encode(), r.Status)
	for _, name := range []string{"Authorization", "Content-Type", "X-Cwd"} {
		text += fmt.Sprintf("%s: %q\n", name, r.Header[name])
	}
	switch {
	case r.Op == standin.OpWrite:
		text += unpack(t, r.Body)
	case len(r.Body) > 0:
		var body map[string]any
		require.NoError(t, json.Unmarshal(r.Body, &body))
		if ports, ok := body["ports"].([]any); ok && len(ports) == 0 {
			delete(body, "ports") // the SDK says "no ports", which is also the default
		}
		sorted, err := json.MarshalIndent(body, "", " ")
		require.NoError(t, err)
		text += string(sorted)
	}
	return ids.ReplaceAllString(text, "$1")
}

func unpack(t *testing.T, body []byte) (text string) {
	plain, err := gzip.NewReader(bytes.NewReader(body))
	require.NoError(t, err)
	for files := tar.NewReader(plain); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return text
		}
		require.NoError(t, err)
		content, err := io.ReadAll(files)
		require.NoError(t, err)
		text += fmt.Sprintf("%s %o %q\n", header.Name, header.Mode, content)
	}
}

func pack(t *testing.T, name, content string) []byte {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	w := tar.NewWriter(zipper)
	require.NoError(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(content))}))
	_, err := io.WriteString(w, content)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	require.NoError(t, zipper.Close())
	return packed.Bytes()
}

func failure[T any](_ T, err error) error { return err }

// perform does what testdata/operations.js does, and returns each operation's requests.
func perform(t *testing.T, s *standin.Server) map[string][]string {
	requests, counted := map[string][]string{}, 0
	did := func(name string, err error) {
		t.Helper()
		require.NoError(t, err, name)
		for _, r := range s.Requests()[counted:] {
			if counted++; r.Op != onlyOurs[name] {
				requests[name] = append(requests[name], describe(t, r))
			}
		}
	}
	ctx, c := t.Context(), api.New(api.Account{
		BaseURL: s.URL, Token: api.Setting{Value: standin.Token}, Team: api.Setting{Value: standin.Team}, Project: api.Setting{Value: standin.Project},
	})
	defer c.Close()
	rules := []api.Rule{
		{
			Match: api.Match{
				Path: api.Text{Regex: "^/v1"}, Method: []string{"GET"},
				Query:   []api.Pair{{Key: api.Text{Exact: "q"}, Value: api.Text{StartsWith: "a"}}},
				Headers: []api.Pair{{Key: api.Text{Exact: "accept"}, Value: api.Text{Exact: "text/plain"}}},
			},
			Transform: []api.Transform{{Headers: map[string]string{"Authorization": "secret"}}},
		},
		{Response: &api.Response{StatusCode: 403, Body: "no", ContentType: "text/plain"}},
	}

	did("create drive", failure(c.EnsureDrive(ctx, "cache", "fra1", 1<<30)))
	box, err := c.Create(ctx, api.CreateRequest{
		Name: "a", Image: "vercel/sandbox/universal:latest", Timeout: 60_000, Resources: api.Resources{VCPUs: 4}, Persistent: true,
		NetworkPolicy: api.Policy{
			Domains: map[string][]api.Rule{"a.example.com": rules, "b.example.com": nil},
			Subnets: api.Subnets{Allow: []string{"192.0.2.0/24"}, Deny: []string{"192.0.2.1/32"}},
		},
		Env: map[string]string{"A": "a"}, Tags: map[string]string{"k": "v"}, Region: "fra1", FailoverRegions: []string{"dub1"},
		Mounts: map[string]api.Mount{"/data": {Drive: "cache", Mode: api.ReadWrite}},
	})
	did("create", err)
	did("get", failure(c.Get(ctx, "a")))
	did("list", failure(c.Sandboxes(ctx, api.Filter{NamePrefix: "a", Tag: "k:v"})))
	did("list sessions", failure(c.Sessions(ctx, "a")))

	vm := c.VM(box.Session.ID)
	did("run", failure(vm.Run(ctx, api.CommandRequest{Command: "true"}, nil, nil)))
	did("run with everything", failure(vm.Run(ctx, api.CommandRequest{
		Command: "echo", Args: []string{"<é>"}, Cwd: "/tmp", Env: map[string]string{"B": "b"}, Sudo: true, Timeout: 60_000,
	}, nil, nil)))
	cat, err := vm.Start(ctx, api.CommandRequest{Command: "cat", AttachStdin: true})
	did("start", err)
	did("get command", failure(vm.Command(ctx, cat.ID)))
	did("write input", vm.WriteStdin(ctx, cat.ID, 0, []byte(strings.Repeat("a", 600_000))))
	did("close input", vm.CloseStdin(ctx, cat.ID))
	did("follow", failure(vm.Follow(ctx, cat.ID, nil, nil)))

	did("write", vm.WriteFiles(ctx, "/", pack(t, "tmp/a/file", "text")))
	did("read", vm.ReadFile(ctx, io.Discard, "/tmp/a/file"))

	did("allow all", vm.SetPolicy(ctx, api.Policy{AllowAll: true}))
	did("allow domains", vm.SetPolicy(ctx, api.Policy{Domains: map[string][]api.Rule{"*.example.com": nil}}))
	did("allow ranges", vm.SetPolicy(ctx, api.Policy{Subnets: api.Subnets{Allow: []string{"192.0.2.0/24"}}}))
	did("extend", failure(vm.ExtendTo(ctx, 90*time.Second)))
	did("update", failure(c.Update(ctx, "a", api.UpdateRequest{Persistent: new(false)})))

	snapshot, err := vm.Snapshot(ctx, 24*time.Hour)
	did("snapshot", err)
	did("list snapshots", failure(c.Snapshots(ctx, "a")))
	warm, err := c.Create(ctx, api.CreateRequest{
		Name: "b", Region: "fra1", Source: api.FromSnapshot(snapshot.ID), Mounts: map[string]api.Mount{"/in": {Drive: "cache", Mode: api.ReadOnly}},
	})
	did("warm start", err)
	did("stop", failure(c.VM(warm.Session.ID).Stop(ctx)))
	did("delete snapshot", c.DeleteSnapshot(ctx, snapshot.ID))
	did("delete", c.Delete(ctx, "a"))
	return requests
}
