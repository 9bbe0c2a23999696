package contract_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/triplane-run/triplane/pkg/contract"
)

func TestDuration(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0s", "90s": "1m30s", "120m": "2h", "1.5d": "1d12h", "7d": "7d", "1h 30 m": "1h30m", "1500ms": "1.5s",
	} {
		d, err := contract.ParseDuration(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, d.String())
	}
	week, err := contract.ParseDuration("7d")
	require.NoError(t, err)
	assert.Equal(t, 168*time.Hour, time.Duration(week))

	for _, text := range []string{"", "30", "-1s", "1d-1h", "1d5", "d", "1h1d", "1 30m", "1,5h", "5M", "106752d", "106751d24h"} {
		_, err := contract.ParseDuration(text)
		assert.Error(t, err, text)
	}
}

func TestSize(t *testing.T) {
	for text, want := range map[string]contract.Size{
		"0": 0, "1B": 1, "512MiB": 512 << 20, "512 mib": 512 << 20, "1.5Gi": 3 << 29, "100MB": 1e8, "2KB": 2000,
	} {
		got, err := contract.ParseSize(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "512", "512M", "MiB", "-1MiB", "1,5GiB", "1.2.3GiB", "1e3MB", "8388608TiB"} {
		_, err := contract.ParseSize(text)
		assert.Error(t, err, text)
	}
}

func TestUnitsAreWrittenExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Int64Min(0).Draw(t, "n")
		d, err := contract.ParseDuration(contract.Duration(n).String())
		require.NoError(t, err)
		s, err := contract.ParseSize(contract.Size(n).String())
		require.NoError(t, err)
		assert.Equal(t, []int64{n, n}, []int64{int64(d), int64(s)})
	})
}

func TestCanonicalHost(t *testing.T) {
	for text, want := range map[string]string{
		"API.Example.COM.": "api.example.com", "Bücher.test": "xn--bcher-kva.test", "straße.test": "xn--strae-oqa.test",
		"ａ．test。": "a.test", "_srv.r3---sn.test": "_srv.r3---sn.test", "localhost": "localhost", "1password.test": "1password.test",
		"192.0.2.1": "192.0.2.1", "::FFFF:192.0.2.1": "192.0.2.1", "2001:DB8:0::1": "2001:db8::1",
	} {
		got, err := contract.CanonicalHost(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got)
	}
	for _, text := range []string{
		"", " ", ".", "*", "*.a.test", "a..test", "a.test..", "a b", " a.test", "-a.test", "a.test:80", "a.test/", "me@a.test",
		"https://a.test", "a\x00.test", "\xff.test", "xn--.test", "fe80::1%eth0", strings.Repeat("a", 64), strings.Repeat("a.", 127) + "a",
		"2130706433", "0x7f.1", "0x7f000001", "0X7F.0.0.0x1", "127.1", "0177.0.0.1", "127.0.0.1.", "１２７.０.０.１", "256.0.0.1",
	} {
		_, err := contract.CanonicalHost(text)
		assert.Error(t, err, "%q", text)
	}
}

func TestParseNetworkRule(t *testing.T) {
	for text, want := range map[string]contract.NetworkRule{
		"a.test":              {Host: "a.test"},
		"*.a.test:8080":       {Host: "*.a.test", Ports: []uint16{8080}},
		"192.0.2.1":           {Host: "192.0.2.1/32"},
		"192.0.2.0/24:65535":  {Host: "192.0.2.0/24", Ports: []uint16{65535}},
		"2001:db8::1":         {Host: "2001:db8::1/128"},
		"[2001:db8::1]:443":   {Host: "2001:db8::1/128", Ports: []uint16{443}},
		"[2001:db8::/64]:443": {Host: "2001:db8::/64", Ports: []uint16{443}},
	} {
		got, err := contract.ParseNetworkRule(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got)
		assert.Equal(t, text, got.String())
	}
	for _, text := range []string{
		"", "*", "*:443", "*.", ".a.test", "a.*.test", "*a.test", "*.192.0.2.1", ":80", "a.test:", "a.test:0", "a.test:65536",
		"a.test:https", "a.test/v1", "192.0.2.1/24", "192.0.2.0/33", "a.test,b.test",
	} {
		_, err := contract.ParseNetworkRule(text)
		assert.Error(t, err, "%q", text)
	}
}

// A duration or a size is never negative, is written exactly, and means what it does to the standard library.
func FuzzUnits(f *testing.F) {
	for _, seed := range []string{"1.5d 2h", "106751d", "90m", "1.5 GiB", "100MB", "8388607Ti"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := contract.ParseDuration(text); err == nil {
			again, err := contract.ParseDuration(d.String())
			require.NoError(t, err)
			assert.Equal(t, d, again)
			if usual, err := time.ParseDuration(text); err == nil {
				assert.Equal(t, usual, time.Duration(d))
			}
		}
		if size, err := contract.ParseSize(text); err == nil {
			again, err := contract.ParseSize(size.String())
			require.NoError(t, err)
			assert.Equal(t, size, again)
		}
	})
}

func FuzzParseNetworkRule(f *testing.F) {
	for _, seed := range []string{"*.Bücher.test.:80", "[::ffff:10.0.0.0/120]:1", "0x7f.1", "xn--bcher-kva.test"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if rule, err := contract.ParseNetworkRule(text); err == nil {
			again, err := contract.ParseNetworkRule(rule.String())
			require.NoError(t, err)
			assert.Equal(t, rule, again)
		}
	})
}

func TestMatchGlob(t *testing.T) {
	for _, c := range []struct {
		pattern, path string
		want          bool
	}{
		{"src", "src/a/b.go", true},
		{"./src/", "src/a.go", true},
		{".", "a/b", true},
		{"**/*.go", "a.go", true},
		{"**/testdata", "a/testdata/b/c", true},
		{"{a,b}", "b/c", true},
		{"pkg/*/", "pkg/a/b/c", true},
		{"*", ".hidden", true},
		{"src", "src2/a.go", false},
		{"src/*", "src/a/b.go", false},
		{"*.md", "docs/a.md", false},
		{"*.md", "a.md/run.sh", false},
		{"", "a", false},
		{"[", "[", false},
	} {
		assert.Equal(t, c.want, contract.MatchGlob(c.pattern, c.path), "%+v", c)
	}
}

func TestScopeAllows(t *testing.T) {
	scope := contract.Scope{Paths: []string{"src", "*.md"}, Exclude: []string{"**/*_test.go", "src/keys/*"}}
	for path, want := range map[string]bool{
		"src/a.go": true, "README.md": true, "src/caf\xe9": true,
		"Makefile": false, "src/a_test.go": false, "src/keys/a": false, "src/keys/old/a": false, "src/../Makefile": false,
	} {
		assert.Equal(t, want, scope.Allows(path), path)
	}
	assert.True(t, contract.Scope{MaxFiles: 1}.Allows("any/file"))
	assert.False(t, contract.Scope{Exclude: []string{"["}}.Allows("a"))
}

func TestOrderedValues(t *testing.T) {
	assert.True(t, contract.MicroVM.AtLeast(contract.GVisor))
	assert.True(t, contract.GVisor.AtLeast(contract.GVisor))
	assert.False(t, contract.Namespace.AtLeast(contract.GVisor))
	assert.False(t, contract.MicroVM.AtLeast("enclave"))
	assert.False(t, contract.Isolation("").AtLeast(contract.Namespace))

	assert.True(t, contract.Write.Covers(contract.Read))
	assert.True(t, contract.Access("").Covers(contract.None))
	assert.False(t, contract.Read.Covers(contract.Write))
	assert.False(t, contract.Access("").Covers(contract.Read))
	assert.False(t, contract.Write.Covers("admin"))
}

func TestInputVariable(t *testing.T) {
	assert.Equal(t, "INPUT_ISSUE_ID", contract.InputVariable("issue_id"))
	assert.Equal(t, "INPUT_A_B_C", contract.InputVariable("a-b.C"))
}
