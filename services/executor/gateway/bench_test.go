package gateway_test

import (
	"io"
	"net/http"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/services/executor/gateway"
)

func BenchmarkSession(b *testing.B) {
	w := newWorld(b)
	w.grant("443", nil)
	g, err := gateway.New(w.options)
	require.NoError(b, err)
	for b.Loop() {
		s, err := g.Open(w.job)
		require.NoError(b, err)
		require.NoError(b, s.Begin(gateway.Step{}, io.Discard))
		s.Close()
	}
}

// BenchmarkGet fetches over one TLS connection. Client, gateway and server share the machine.
func BenchmarkGet(b *testing.B) {
	for _, size := range []int{1, 16 << 20} {
		for _, way := range []string{"direct", "passthrough", "opened", "brokered"} {
			b.Run(strconv.Itoa(size)+"/"+way, func(b *testing.B) {
				w := newWorld(b)
				body, _ := io.ReadAll(noise(int64(size)))
				port := w.web(https, func(rw http.ResponseWriter, _ *http.Request) {
					rw.Header().Set("Content-Length", strconv.Itoa(size))
					_, _ = rw.Write(body)
				})
				host := "127.0.0.1:" + port
				switch way {
				case "passthrough":
					w.passthrough(host)
				case "brokered":
					w.grant(port, func(g *gateway.Grant) { g.Host = host })
				}
				w.start(host)
				client := w.client(https)
				transport := client.Transport.(*http.Transport)
				transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(w.companyCA.PEM())
				if way == "direct" {
					transport.DialContext = nil
				}
				b.SetBytes(int64(size))
				for b.Loop() {
					response, err := client.Get("https://" + host)
					require.NoError(b, err)
					n, _ := io.Copy(io.Discard, response.Body)
					require.NoError(b, response.Body.Close())
					require.EqualValues(b, size, n)
				}
			})
		}
	}
}
