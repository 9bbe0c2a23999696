package host

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/config"
)

func TestOnlyLoopbackGoesWithoutTLS(t *testing.T) {
	check := func(address string, tls config.TLS) error {
		return (&Host{Listen: address, Config: &config.Config{TLS: tls}}).checkListen()
	}
	for _, address := range []string{"", "127.0.0.1:7700", "[::1]:0", "localhost:7700"} {
		require.NoError(t, check(address, config.TLS{}), address)
	}
	for _, address := range []string{":7700", "0.0.0.0:7700", "[::]:7700", "192.0.2.1:7700", "localhost.corp.test:7700"} {
		require.ErrorContains(t, check(address, config.TLS{}), "needs TLS", address)
		require.NoError(t, check(address, config.TLS{CertFile: "api.pem", KeyFile: "api-key.pem"}), address)
		require.NoError(t, check(address, config.TLS{BehindProxy: true}), address)
	}
	require.ErrorContains(t, check("7700", config.TLS{BehindProxy: true}), "is not an address")
}
