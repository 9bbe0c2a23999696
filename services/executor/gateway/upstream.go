package gateway

import (
	"context"
	"net"
	"net/http"
	"time"
)

// upstream is a link's ways of sending a request on. None connects until it is used.
type upstream struct {
	// usual speaks whichever version the server prefers. upgrades speaks HTTP/1.1, which alone has them.
	usual, upgrades *http.Transport
	// proxy hands plain requests to the company proxy, since most tunnel to port 443 only.
	proxy *http.Transport
}

func newUpstream(l *link, speaks protocol) *upstream {
	up := &upstream{
		usual:    newTransport(func() (net.Conn, error) { return l.dial("h2", "http/1.1") }),
		upgrades: newTransport(func() (net.Conn, error) { return l.dial("http/1.1") }),
		proxy:    newTransport(l.dialProxy),
	}
	switch {
	case l.secure:
		up.usual.Protocols.SetHTTP2(true)
	case speaks == http2: // With no handshake to ask in, the guest knows best.
		up.usual.Protocols.SetHTTP1(false)
		up.usual.Protocols.SetUnencryptedHTTP2(true)
	}
	return up
}

// newTransport ignores the address in a request: where a link goes was settled with its route.
func newTransport(dial func() (net.Conn, error)) *http.Transport {
	const streamWindow, connectionWindow, mostIdle = 2 << 20, 16 << 20, 16
	connect := func(context.Context, string, string) (net.Conn, error) { return dial() }
	t := &http.Transport{
		DialContext:            connect,
		DialTLSContext:         connect,
		DisableCompression:     true,
		ExpectContinueTimeout:  time.Second,
		IdleConnTimeout:        time.Minute,
		MaxIdleConnsPerHost:    mostIdle,
		MaxResponseHeaderBytes: 2 * longestHeader,
		Protocols:              new(http.Protocols),
		HTTP2:                  &http.HTTP2Config{MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: connectionWindow},
	}
	t.Protocols.SetHTTP1(true)
	return t
}

func (up *upstream) close() {
	up.usual.CloseIdleConnections()
	up.upgrades.CloseIdleConnections()
	up.proxy.CloseIdleConnections()
}
