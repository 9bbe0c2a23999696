//go:build tools && linux

package conformance_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/vercel/standin"
	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/vercel"
)

var owner = sandbox.Owner{Job: events.Ref{Tenant: "acme", ID: "j1"}, Executor: "one", Epoch: 2}

func TestToolNothingIsLeftToVercelsDefaults(t *testing.T) {
	w := newWorld(t, standin.Options{Failover: []string{"sfo1"}})
	w.Options.Runtime, w.Options.Region = "node24", "fra1"
	spec := w.spec(fileLayer(map[string]string{"/workspace/docs/a": "shown", "/workspace/other": "withheld"}))
	spec.Owner, spec.Resources.CPU, spec.Resources.Memory = owner, 2, 4*contract.GiB
	spec.Filesystem = contract.Filesystem{Read: []string{"/workspace/docs"}}
	box := w.create(spec)

	name := vercelapi.Owner(owner).Name(spec.Name)
	tags, err := json.Marshal(vercelapi.Owner(owner).Tags())
	require.NoError(t, err)
	assert.JSONEq(t, `{"projectId": "prj_standin", "name": "`+name+`", "tags": `+string(tags)+`, "runtime": "node24", "resources": {"vcpus": 2},
		"timeout": 300000, "persistent": false, "networkPolicy": {"mode": "deny-all"}, "region": "fra1", "failoverRegions": []}`,
		string(w.sent(standin.OpCreate)[0].Body))
	origin := box.Origin()
	assert.Equal(t, events.RemoteSandbox{Provider: "vercel", Sandbox: name, VM: origin.VM, Region: "fra1", Image: "node24"}, origin)
	assert.Contains(t, w.Remains(), "vm "+name+" "+origin.VM)

	packed, err := gzip.NewReader(bytes.NewReader(w.sent(standin.OpWrite)[0].Body))
	require.NoError(t, err)
	uploaded, err := io.ReadAll(packed)
	require.NoError(t, err)
	assert.True(t, bytes.Contains(uploaded, []byte("shown")))
	assert.False(t, bytes.Contains(uploaded, []byte("withheld")), "what the contract hides never reaches Vercel")
	assert.Equal(t, "1000\n", w.sh(box, "id -u; if sudo -n true 2>/dev/null || ls /tmp 2>/dev/null; then exit 1; fi"))
}

func TestToolFailoverStaysWithinTheContractsRegions(t *testing.T) {
	w := newWorld(t, standin.Options{DownRegions: []string{"iad1"}, Images: []string{"acme/tools"}})
	w.Options.Image, w.Options.FailoverRegions = "acme/tools", []string{"fra1", "cle1"}
	spec := w.spec()
	spec.Regions = []string{"iad1", "cle1"}
	box := w.create(spec)
	origin := box.Origin()
	require.NoError(t, box.Destroy(t.Context()))
	assert.Equal(t, "cle1", origin.Region)
	assert.Contains(t, origin.Image, "acme/tools@sha256:")

	spec = w.spec()
	spec.Regions = []string{"iad1"}
	require.Error(t, w.refused(spec))
	spec.Regions = []string{"cle1"}
	require.ErrorIs(t, w.refused(spec), sandbox.ErrUnenforceable)
}

func TestToolAWarmStartHasTheSnapshotsTools(t *testing.T) {
	w := newWorld(t, standin.Options{})
	w.Options.Snapshot = w.snapshot(`printf '#!/bin/sh\necho warm' >/usr/local/bin/tool; chmod 755 /usr/local/bin/tool
		cp /usr/bin/id /usr/local/bin/id-of-root; chmod 4755 /usr/local/bin/id-of-root; rm /usr/bin/setpriv; mkdir /workspace; touch /workspace/stale`)
	box := w.create(w.spec())
	assert.Equal(t, w.Options.Snapshot, box.Origin().Snapshot)
	assert.Equal(t, "warm\n1000\n1000\n", w.sh(box, "tool; ls; id-of-root -u; id -G"), "a setuid bit counts for nothing, with no setpriv either")
	require.NoError(t, box.Destroy(t.Context()))

	w.Inject(standin.Fault{Kind: standin.LoseSnapshot, Op: standin.OpCreate})
	var failure *events.Failure
	require.ErrorAs(t, w.refused(w.spec()), &failure, "the snapshot outlived the first box, and then was lost")
	assert.Equal(t, events.ReasonImageUnavailable, failure.Reason)
	assert.Contains(t, failure.Message, w.Options.Snapshot)
}

func TestToolAnImageWithoutTheToolsIsRefused(t *testing.T) {
	w := newWorld(t, standin.Options{})
	w.Options.Snapshot = w.snapshot("rm /usr/bin/nsenter /usr/bin/find")
	err := w.refused(w.spec())
	require.ErrorIs(t, err, sandbox.ErrUnenforceable)
	assert.ErrorContains(t, err, "lacks find, nsenter")
}

func TestToolVercelsDrivesOutliveBoxes(t *testing.T) {
	w := newWorld(t, standin.Options{})
	w.Options.Drives = []vercel.Drive{{Name: "models", Path: "/data/models"}}
	require.ErrorContains(t, w.refused(w.spec()), "models")

	w.Options.Drives[0].Writable = true
	writer := w.create(w.spec())
	w.sh(writer, "echo weights >/data/models/a")
	var changes bytes.Buffer
	require.NoError(t, writer.Changes(t.Context(), &changes))
	assert.Zero(t, changes.Len())
	require.NoError(t, writer.Destroy(t.Context()))

	w.Options.Drives[0].Writable = false
	reader := w.create(w.spec())
	assert.Equal(t, []string{"models:/data/models:snapshot"}, reader.Origin().Drives)
	assert.Equal(t, "weights\n", w.sh(reader, "cat /data/models/a; if touch /data/models/b 2>/dev/null; then exit 1; fi"))
}
