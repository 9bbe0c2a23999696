package drives

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestDrivesAreHeldToThePolicy(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure(`
tenants: {shop: {}, lab: {}, bare: {}}
policy:
  version: v1
  ceilings:
    both:
      tenants: [shop, lab]
      data_classes: [none, secret]
      drives: {read: [models], write: [cache-*], size: 2MiB, count: 2, expire_after: 30d}
      setup_cache: 1h
    bare: {tenants: [bare]}`)
	w.Up()
	w.Setenv("TRIPLANE_TENANT", "shop")
	made := create(w, "cache-a")
	assert.Equal(t, "30d", made.ExpireAfter.String())
	assert.Equal(t, made, create(w, "cache-a"))
	create(w, "cache-secret", "--data-class=secret")
	cached := "setup: [{run: 'true'}]\n" + step("true")
	for why, r := range map[string]harness.Result{
		"rule drives.read allows only models, cache-*": tryCreate(w, "other"),
		"rule drives.size":           tryCreate(w, "cache-b", "--size=3MiB"),
		"rule drives.expire_after":   tryCreate(w, "cache-b", "--expire-after=31d"),
		"data class":                 tryCreate(w, "cache-b", "--data-class=invented"),
		"the drive cache-a is above": tryCreate(w, "cache-a", "--tenant=bare"),
		"mounting the drive other":   try(w, reads("other")+step("true")),
		"rule drives.write":          try(w, writes("models")+step("true")),
		"allows at most 1h":          try(w, cached+"setup_cache: {expire_after: 2h}"),
		"allows none to be kept":     try(w, cached+"setup_cache: {}", "--tenant=bare"),
	} {
		assert.Contains(t, refused(t, events.AbovePolicy, r), why)
	}
	for why, r := range map[string]harness.Result{
		"out of range":             tryCreate(w, "cache-b", "--size=1KiB"),
		"name":                     tryCreate(w, "../x"),
		"no pool is in the region": tryCreate(w, "cache-b", "--region=mars"),
		"is in no place":           tryCreate(w, "cache-b", "--s3=s3://bucket/x"),
		"has the data class secret, and the job has none": try(w, reads("cache-secret")+step("true")),
		"has the data class none, and the job has secret": try(w, writes("cache-a")+step("true"), "--input=data_class=secret"),
		`there is no drive "cache-a"`:                     try(w, reads("cache-a")+step("true"), "--tenant=lab"),
	} {
		assert.Contains(t, refused(t, events.Invalid, r), why)
	}
	refused(t, events.Conflict, tryCreate(w, "cache-a", "--size=2MiB"))
	assert.Equal(t, contract.MiB, create(w, "models").Size)
	assert.Contains(t, refused(t, events.AbovePolicy, tryCreate(w, "cache-b", "--data-class=none")), "rule drives.count")

	succeeds(t, w, writes("cache-a")+step("echo ours >/data/f"))
	assert.Nil(t, succeeds(t, w, cached+"setup_cache: {}").Setup[0].Cached)
	assert.NotNil(t, succeeds(t, w, cached+"setup_cache: {}").Setup[0].Cached)
	assert.Nil(t, succeeds(t, w, cached+"setup_cache: {without_inputs: [data_class]}", "--input=data_class=secret").Setup[0].Cached)

	w.Setenv("TRIPLANE_TENANT", "lab")
	assert.Empty(t, list(w))
	refused(t, events.NotFound, w.Run("drive", "rm", "cache-a", "--json"))
	create(w, "cache-a")
	assert.Empty(t, prints(t, w, reads("cache-a")+step("ls -A /data")))
	assert.Nil(t, succeeds(t, w, cached+"setup_cache: {}").Setup[0].Cached)
}

func TestAJobRunsInItsDrivesRegion(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure("pools: {default: {region: eu}, far: {region: us}}")
	w.ServeAll()
	assert.Contains(t, refused(t, events.Invalid, tryCreate(w, "d")), "give one of: eu, us")
	create(w, "near", "--region=eu")
	create(w, "far", "--region=us")
	for _, fields := range []string{"region: eu, drives: [{name: far, path: /b}]", "drives: [{name: near, path: /a}, {name: far, path: /b}]"} {
		assert.Contains(t, refused(t, events.Invalid, try(w, plane(fields)+step("true"))), "the drive far lies in us, and the job runs in eu")
	}
	id := w.Submit(reads("far") + step("true"))
	assert.Equal(t, "eu", succeeds(t, w, reads("near")+step("true")).Region)
	w.Serve("executor", "--pool=far")
	assert.Equal(t, "us", ends(t, w, id, events.Succeeded, "").Region)
}
