//go:build linux

package standin_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/vercel/standin"
)

const (
	list     = "GET /v2/sandboxes?project=" + standin.Project
	fleeting = `"persistent":false`
)

func TestDefaultsAreOpenAndBilled(t *testing.T) {
	c := start(t, standin.Options{})
	made := c.ok("POST /api/v3/sandboxes", creation("a"))
	assert.JSONEq(t, `{"mode":"allow-all"}`, string(made.Session.NetworkPolicy))
	assert.Regexp(t, `^vercel/sandbox/universal@sha256:[0-9a-f]{64}$`, made.Sandbox.Image)
	assert.Equal(t, []string{"sandbox a", "vm a " + made.Session.ID}, c.Remains())

	last := c.ok("DELETE /v2/sandboxes/a", "").Sandbox.CurrentSnapshotID
	assert.Equal(t, []string{"snapshot a " + last}, c.Remains())
	c.create("a")
	c.ok("DELETE /v2/sandboxes/a?deleteOrphanSnapshots=true", "")
	assert.Equal(t, []string{"snapshot a " + last}, c.Remains(), "an earlier sandbox of the same name keeps its own")
	assert.Equal(t, "/vercel/sandbox", c.ok("POST /v2/sandboxes", creation("old", `"runtime":"node24"`)).Session.Cwd)
}

func TestOnlyTheTokenReachesTheTeam(t *testing.T) {
	c := start(t, standin.Options{})
	assert.Equal(t, "401 forbidden", c.try(list, "", "Authorization", "").failure())
	assert.Equal(t, "403 forbidden", c.try("GET /v2/user", "", "Authorization", "Bearer other").failure())
	assert.Equal(t, "403 forbidden", c.try(list+"&teamId=team_other", "").failure())
	assert.Equal(t, "404 not_found", c.try("GET /v2/sandboxes?project=prj_none", "").failure())
	assert.Equal(t, "400 bad_request", c.try("GET /v2/sandboxes", "").failure(), "a list takes project, not projectId")
	c.ok(list+"&teamId="+standin.TeamSlug, "")
	c.create("a")
	assert.Equal(t, "404 not_found", c.try("GET /v2/sandboxes/a?projectId="+standin.OtherProject, "").failure())
}

func TestACreateThatIsRefusedLeavesNothing(t *testing.T) {
	c := start(t, standin.Options{Plan: standin.Hobby})
	c.create("taken")
	before := c.Remains()
	for fields, want := range map[string]string{
		`"name":"taken"`:                                            "400 bad_request",
		`"name":"a.b"`:                                              "400 bad_request",
		`"timeouts":1000`:                                           "400 bad_request",
		`"timeout":2700001`:                                         "400 bad_request",
		`"resources":{"vcpus":3}`:                                   "400 bad_request",
		`"resources":{"vcpus":6}`:                                   "400 bad_request",
		`"region":"moon1"`:                                          "400 bad_request",
		`"runtime":"node24"`:                                        "400 bad_request",
		`"keepLastSnapshots":{"count":11}`:                          "400 bad_request",
		`"networkPolicy":{"mode":"custom"}`:                         "400 bad_request",
		`"tags":{"a":"","b":"","c":"","d":"","e":"","f":""}`:        "400 bad_request",
		`"mounts":{"/a":{"drive":"d"},"/a/b":{"drive":"e"}}`:        "400 bad_request",
		`"image":"x","source":{"type":"snapshot","snapshotId":"s"}`: "400 bad_request",
		`"failoverRegions":["fra1"]`:                                "402 payment_required",
		`"image":"unpushed:v1"`:                                     "404 not_found",
		`"mounts":{"/a":{"drive":"d"}}`:                             "404 not_found",
		`"source":{"type":"snapshot","snapshotId":"s"}`:             "404 not_found",
	} {
		assert.Equal(t, want, c.try(create, creation("a", fields)).failure(), fields)
	}
	assert.Equal(t, "413 payload_too_large", c.try(create, creation("a", `"env":{"A":"`+strings.Repeat("a", 1e6)+`"}`)).failure())
	assert.Equal(t, before, c.Remains())
	c.create("a", `"timeout":2700000,"resources":{"vcpus":4}`)
}

func TestATimeoutCountsFromEachBoot(t *testing.T) {
	c := start(t, standin.Options{Plan: standin.Hobby})
	b := c.create("a")
	c.Advance(4 * time.Minute)
	assert.EqualValues(t, 420_000, b.post("/extend-timeout", `{"duration":120000}`).Session.Timeout)
	assert.Equal(t, "400 sandbox_timeout_invalid", b.post("/extend-timeout", `{"duration":2280001}`).failure())
	c.Advance(2 * time.Minute)
	assert.Equal(t, "running", c.ok("GET "+b.path, "").Session.Status)
	c.Advance(time.Minute)
	assert.Equal(t, "timeout", c.ok("GET "+b.path, "").Session.StopReason)
	for what, body := range map[string]string{
		"/cmd": shell("true"), "/fs/read": `{"path":"a"}`, "/network-policy": "{}", "/extend-timeout": `{"duration":1000}`, "/snapshot": "",
	} {
		assert.Equal(t, "410 sandbox_stopped", b.post(what, body).failure(), what)
	}

	assert.False(t, c.ok("GET /v2/sandboxes/a", "").Resumed)
	again := c.ok("GET /v2/sandboxes/a?resume=true", "")
	assert.True(t, again.Resumed)
	assert.EqualValues(t, 300_000, again.Session.Timeout)
	assert.NotEqual(t, b.path, c.in(again).path)
}

func TestSnapshotsExpireOrAreEvicted(t *testing.T) {
	c := start(t, standin.Options{})
	first := c.create("a", `"keepLastSnapshots":{"count":1}`).stop().Snapshot.ID
	second := c.resume("a").stop().Snapshot.ID
	assert.Equal(t, "deleted", c.ok("GET /v2/sandboxes/snapshots/"+first, "").Snapshot.Status)
	forever := c.create("b", fleeting).post("/snapshot", `{"expiration":0}`).Snapshot.ID
	assert.Equal(t, "400 snapshot_region_mismatch",
		c.try(create, creation("c", `"region":"fra1","source":{"type":"snapshot","snapshotId":"`+forever+`"}`)).failure())

	c.Advance(29 * 24 * time.Hour)
	assert.Contains(t, c.Remains(), "snapshot a "+second)
	c.Advance(24 * time.Hour)
	assert.Equal(t, []string{"sandbox b", "snapshot b " + forever}, c.Remains())
}

func TestAPlanBoundsVMsAndRates(t *testing.T) {
	plan := standin.Hobby
	plan.RequestsAMinute = 15
	c := start(t, standin.Options{Plan: plan})
	var b box
	for i := range 10 {
		b = c.create(fmt.Sprint("a", i), `"resources":{"vcpus":4}`)
	}
	assert.Contains(t, c.try(create, creation("more")).Error.Message, "at most 10")
	b.stop()
	assert.Equal(t, "429 rate_limited", c.try(create, creation("more")).failure(), "the minute's 40 vCPUs are spent")
	c.ok(list, "")
	c.ok(list, "")
	late := c.try(list, "")
	assert.Equal(t, "429 rate_limited", late.failure())
	assert.NotEmpty(t, late.header.Get("Retry-After"))
	c.Advance(time.Minute)
	c.create("more")
}

func TestFailoverTakesTheFirstRegionThatIsUp(t *testing.T) {
	c := start(t, standin.Options{DownRegions: []string{"iad1", "fra1"}, Failover: []string{"sfo1"}})
	assert.Equal(t, "dub1", c.ok(create, creation("a", `"failoverRegions":["fra1","dub1","cdg1"]`)).Session.Region)
	assert.Equal(t, "sfo1", c.ok(create, creation("b")).Session.Region)
	assert.Equal(t, http.StatusServiceUnavailable, c.try(create, creation("c", `"failoverRegions":[]`)).status)
	assert.Equal(t, "400 bad_request", c.try(create, creation("c", `"failoverRegions":["iad1"]`)).failure())
}

func TestListsArePagedAndFiltered(t *testing.T) {
	c := start(t, standin.Options{})
	c.create("ab", `"tags":{"k":"v"}`)
	c.create("b").stop()
	c.create("aa", `"tags":{"k":"w"}`)
	names := func(query string) (all []string) {
		for page := c.ok(list+query, ""); ; page = c.ok(list+query+"&cursor="+page.Pagination.Next, "") {
			for _, found := range page.Sandboxes {
				all = append(all, found.Name)
			}
			if all = append(all, "|"); page.Pagination.Next == "" {
				return all
			}
		}
	}
	assert.Equal(t, []string{"aa", "b", "|", "ab", "|"}, names("&limit=2"))
	assert.Equal(t, []string{"aa", "|", "ab", "|"}, names("&limit=1&sortBy=name&sortOrder=asc&namePrefix=a"))
	assert.Equal(t, []string{"ab", "|"}, names("&tags=k:v"))
	assert.Equal(t, []string{"b", "|"}, names("&status=stopped"))
	assert.JSONEq(t, `{"sandboxes":[],"pagination":{"count":0,"next":null}}`, c.ok(list+"&tags=k:x", "").body)
	for _, query := range []string{"&namePrefix=a", "&limit=51", "&tags=k:v&tags=k:w"} {
		assert.Equal(t, "400 bad_request", c.try(list+query, "").failure(), query)
	}
}

func TestADriveHasOneWriterAndOneRegion(t *testing.T) {
	c := start(t, standin.Options{})
	const writes, reads = `"mounts":{"/d":{"drive":"d"}}`, `"mounts":{"/d":{"drive":"d","mode":"snapshot"}}`
	id := c.ok("POST /v1/drives/d", `{"projectId":"`+standin.Project+`"}`).Drive.ID
	assert.Equal(t, "400 drive_not_initialized", c.try(create, creation("a", reads)).failure())
	assert.Equal(t, "400 drive_region_mismatch", c.try(create, creation("a", writes, `"region":"fra1"`)).failure())
	b := c.create("a", writes)
	c.create("reader", reads)
	assert.Equal(t, "a", c.ok("GET /v1/drives/d", "").Drive.CurrentSandboxName)
	assert.Equal(t, "409 conflict", c.try(create, creation("b", writes)).failure())
	assert.Equal(t, "409 conflict", c.try("DELETE /v1/drives/"+id, "").failure())
	b.stop()
	c.ok("DELETE /v1/drives/"+id, "")
	assert.NotContains(t, c.Remains(), "drive d")
}

func TestEachFaultStrikesBeforeOrAfterTheEffect(t *testing.T) {
	c := start(t, standin.Options{})
	for kind, want := range map[standin.Kind]struct {
		status       int
		broken, made bool
	}{
		standin.RateLimited: {status: 429}, standin.StreamClosed: {status: 410}, standin.Stopping: {status: 422},
		standin.FailBefore: {status: 502}, standin.FailAfter: {status: 502, made: true},
		standin.DropBefore: {broken: true}, standin.DropAnswer: {broken: true, made: true},
		standin.CutStream: {status: 200, broken: true, made: true},
	} {
		name := string(kind)
		fault := c.Inject(standin.Fault{Kind: kind, Op: standin.OpCreate, Sandbox: name, Status: 502, RetryAfter: 1500 * time.Millisecond})
		got := c.try(create, creation(name))
		assert.Equal(t, want.status, got.status, name)
		assert.Equal(t, want.broken, got.broken, name)
		assert.Equal(t, kind == standin.RateLimited, got.header.Get("Retry-After") == "2", name)
		seen := c.Requests()[len(c.Requests())-1]
		assert.Equal(t, []any{standin.OpCreate, name, want.status, creation(name)}, []any{seen.Op, seen.Sandbox, seen.Status, string(seen.Body)})
		assert.Equal(t, want.made, strings.Contains(c.try(create, creation(name)).Error.Message, "already exists"), name)
		assert.Equal(t, 1, fault.Fired(), name)
	}
}

func TestAFaultKeepsToItsSchedule(t *testing.T) {
	c := start(t, standin.Options{})
	for want, fault := range map[string]standin.Fault{
		".xx....": {Skip: 1, Times: 2}, "..x..x.": {Every: 3}, "..x.x..": {Skip: 1, Every: 2, Times: 2},
		".......": {If: func(r standin.Request) bool { return r.Method == http.MethodPost }},
	} {
		fault.Kind = standin.FailBefore
		injected, got := c.Inject(fault), ""
		for range want {
			got += map[int]string{200: ".", 500: "x"}[c.try(list, "").status]
		}
		injected.Remove()
		assert.Equal(t, want, got)
	}
}

func TestAVMIsReplacedAndASnapshotLost(t *testing.T) {
	c := start(t, standin.Options{})
	b := c.create("a")
	c.Inject(standin.Fault{Kind: standin.ReplaceVM, Op: standin.OpRun})
	assert.Equal(t, "410 sandbox_stopped", b.post("/cmd", shell("true")).failure())
	now := c.ok("GET /v2/sandboxes/a", "")
	require.Equal(t, "running", now.Session.Status)
	assert.NotEqual(t, b.path, c.in(now).path)

	c.in(now).stop()
	c.Inject(standin.Fault{Kind: standin.LoseSnapshot, Op: standin.OpGet})
	c.ok("GET /v2/sandboxes/a", "")
	assert.Equal(t, "410 snapshot_not_found", c.try("GET /v2/sandboxes/a?resume=true", "").failure())
}
