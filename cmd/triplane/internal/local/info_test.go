package local

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWhenAServerIsNotTheOneThatWasAskedFor(t *testing.T) {
	with := func(version, secret string) Info {
		info := Info{Config: "/c.yaml", Version: version, Secrets: map[string]string{}}
		if secret != "" {
			info.Secrets["key"] = secret
		}
		return info
	}
	server := with("1", "a")
	for _, c := range []struct {
		given        Info
		loose, exact string
	}{
		{with("1", "a"), "", ""},
		{Info{}, "", "the config /c.yaml"},
		{with("1", ""), "", "other secrets in its environment"},
		{with("1", "b"), "another value of the credential key", "other secrets in its environment"},
		{with("2", "a"), "an older version of /c.yaml", "an older version of /c.yaml"},
	} {
		require.Equal(t, c.loose, server.differs(c.given, false))
		require.Equal(t, c.exact, server.differs(c.given, true))
	}
	require.Equal(t, "no config", Info{}.differs(server, false))
}
