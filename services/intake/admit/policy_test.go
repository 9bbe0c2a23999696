package admit

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/events"
)

const twoTenants = `
tenants: {shop: {}, lab: {}}
pools: {eu: {region: eu}, us: {region: us}}
dependencies: {ledger: us, till: eu}
credentials: {lab-git: {from_env: A}, shop-git: {from_env: B}, s3: {from_env: C}}
repositories:
  lab/common:  {url: "https://git.test/common.git", credential: lab-git}
  shop/common: {url: "https://git.test/common.git", credential: shop-git}
  lab/private: {url: "https://git.test/open/private.git", credential: lab-git}
actions: {lab-import: {http: {url: "https://lab.test/"}}}
stores:
  inputs:
    lab:  {endpoint: "https://s3.test", bucket: feeds, credential: s3}
    shop: {endpoint: "https://s3.test", bucket: feeds, prefix: shop, credential: s3}
policy:
  version: v1
  ceilings:
    shop: {tenants: [shop], regions: [eu], repositories: [shop/*], git_urls: ["https://git.test/open"], stores: {inputs: [shop]},
      network: {allow_all: true, allow: ["till.corp.test:443"]}}
gateway: {hosts: {ledger.test: 10.0.0.7, mirror.test: 8.8.8.8}, private_hosts: ["*.corp.test"]}
`

func shopSubmits(t *testing.T, text string) (*events.Submission, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(path, []byte(twoTenants), 0o600))
	c, err := config.Load(path)
	require.NoError(t, err)
	_, stated := resolved(t, runsTrue+text)
	return Job("shop", stated, c, nil)
}

func TestAURLNeverBringsAnotherTenantsCredential(t *testing.T) {
	for url, repository := range map[string]string{"https://git.test/common.git": "shop/common", "https://git.test/open/private.git": ""} {
		s, err := shopSubmits(t, "source: {git: '"+url+"'}")
		require.NoError(t, err)
		assert.Equal(t, repository, s.Repository)
	}
}

func TestAJobThatNamesNoRegionStaysWithinItsCeilings(t *testing.T) {
	s, err := shopSubmits(t, "")
	require.NoError(t, err)
	assert.Equal(t, []string{"eu"}, s.Within)
}

func TestWhatANameStandsForIsJudged(t *testing.T) {
	_, err := shopSubmits(t, "files: {f: {s3: 's3://feeds/shop/a.csv'}}\nagent_compute_contract: {execution_plane: {region: eu, failover_regions: [near_till]}}")
	require.NoError(t, err)
	for text, rule := range map[string]string{
		"agent_compute_contract: {execution_plane: {region: near_ledger}}":                         "regions",
		"agent_compute_contract: {execution_plane: {region: eu, failover_regions: [near_ledger]}}": "regions",
		"input: {repository: lab/private}":                                                         "repositories",
		"promote: {action: import}":                                                                "actions",
		"files: {f: {s3: 's3://feeds/shop-lab/a.csv'}}":                                            "stores.inputs",
		"files: {f: {s3: 's3://blobs/shop/a.csv'}}":                                                "stores.inputs",
	} {
		_, err := shopSubmits(t, text)
		var refusal *events.Error
		require.ErrorAs(t, err, &refusal, text)
		assert.Equal(t, events.AbovePolicy, refusal.Code)
		assert.Contains(t, refusal.Message, "whose rule "+rule)
		assert.NotContains(t, refusal.Message, "lab-import")
	}
}

// The digest is the one that the first release stored for this job.
func TestAJobKeepsItsFingerprintAcrossReleasesAndPolicies(t *testing.T) {
	const text, released = "idempotency_key: k", "sha256:60fb5e8a4e74ef421a090a938946adb5b5b4b5f2168fef2404cd07af93967b12"
	for _, send := range []func(*testing.T, string) (*events.Submission, error){submit, shopSubmits} {
		s, err := send(t, text)
		require.NoError(t, err)
		assert.Equal(t, released, s.Fingerprint)
	}
}

func TestAllowAllHasNoPrivateHostThatTheCeilingDoesNotList(t *testing.T) {
	for host, within := range map[string]bool{
		"public.test": true, "mirror.test": true, "*.test": true, "till.corp.test:443": true,
		"ledger.test": false, "lab.corp.test": false, "*.corp.test": false, "till.corp.test:22": false,
	} {
		s, err := shopSubmits(t, "agent_compute_contract: {execution_plane: {network: {allow: ['"+host+"']}}}")
		if !within {
			require.ErrorContains(t, err, "the private host "+host)
			continue
		}
		require.NoError(t, err, host)
		assert.Len(t, s.Ceiling.Network.Allow, 1, "the gateway judges the rest by it")
	}
}
