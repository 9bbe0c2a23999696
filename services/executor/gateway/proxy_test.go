package gateway_test

import (
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

var proxyToken = base64.StdEncoding.EncodeToString([]byte("me:p@ssword"))

// companyProxy tunnels to one port on loopback, whatever it is asked for, and answers plain requests
// itself with an error page that quotes the login. It returns its address, and what it was asked.
func (w *world) companyProxy(f flavour, port string) (string, chan string) {
	asked := make(chan string, 8)
	return "127.0.0.1:" + w.web(f, func(rw http.ResponseWriter, r *http.Request) {
		login := r.Header.Get("Proxy-Authorization")
		if login != "Basic "+proxyToken {
			rw.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		asked <- r.Method + " " + r.RequestURI
		if r.Method != http.MethodConnect {
			http.Error(rw, login, http.StatusNotFound)
			return
		}
		server, err := net.Dial("tcp", "127.0.0.1:"+port)
		if !assert.NoError(w, err) {
			return
		}
		client, _, _ := http.NewResponseController(rw).Hijack()
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		}()
		_, _ = io.Copy(client, server)
	}), asked
}

func TestCompanyProxy(t *testing.T) {
	for _, f := range []flavour{plain, https} {
		w := newWorld(t)
		port := w.web(https, hello)
		address, asked := w.companyProxy(f, port)
		w.options.Proxy, w.options.NoProxy = f.url("me:p%40ssword@"+address), []string{"other.test"}
		w.resolves("private.test", loopback)
		w.start("outside.test", "private.test", "api.test:"+port, "other.test:"+port)

		assert.Equal(t, "hello", w.get(httpsOnH2, "outside.test").body)
		assert.Equal(t, "CONNECT outside.test:443", receive(t, asked))
		assert.Equal(t, "hello", w.get(https, "api.test:"+port).body)
		assert.Equal(t, "CONNECT 127.0.0.1:"+port, receive(t, asked))
		assert.Regexp(t, `^Basic \*+\n$`, w.get(plain, "outside.test/a%2Fb?c").body)
		assert.Equal(t, "GET http://outside.test/a%2Fb?c", receive(t, asked))

		assert.Equal(t, "hello", w.get(https, "other.test:"+port).body)
		assert.Equal(t, events.NetPrivateAddress, w.get(https, "private.test").denied())
		assert.Equal(t, events.NetNotAllowed, w.get(https, "denied.test").denied())
		assert.Empty(t, asked)
	}
}

func TestCompanyProxyRefuses(t *testing.T) {
	w := newWorld(t)
	address, _ := w.companyProxy(plain, w.web(https, w.unreachable))
	w.options.Proxy = "http://me:wrong@" + address
	w.start("outside.test")
	for _, f := range []flavour{plain, https} {
		assert.Contains(t, w.get(f, "outside.test").body, "the company proxy answered 407")
	}
}

func TestDeniedRangesAreNotLeftToTheProxy(t *testing.T) {
	w := newWorld(t)
	address, asked := w.companyProxy(plain, w.web(https, w.unreachable))
	w.options.Proxy = "http://me:p%40ssword@" + address
	w.job.Network.Deny = []contract.NetworkRule{w.rule("127.0.0.0/24")}
	w.start("outside.test")
	assert.Equal(t, events.NetUnresolved, w.get(https, "outside.test").denied())
	assert.Empty(t, asked)
}
