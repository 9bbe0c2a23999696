package gateway

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
)

// protocol is what a guest's first bytes look like.
type protocol uint8

const (
	undecided protocol = iota
	opaque
	handshake
	http1
	http2
)

const longestHeader = 128 << 10

// sniff errs towards HTTP, which is then parsed strictly: what a lenient server would take for a
// request should not pass as opaque. It waits for more only if the bytes begin as HTTP or TLS does.
func sniff(first []byte) protocol {
	const handshakeRecord, majorVersion = 0x16, 3
	switch {
	case len(first) == 0, len(first) == 1 && first[0] == handshakeRecord:
		return undecided
	case first[0] == handshakeRecord && first[1] == majorVersion:
		return handshake
	case bytes.HasPrefix(first, []byte("PRI * HTTP/2")):
		return http2
	case len(first) >= longestHeader:
		return http1
	}
	line, _, whole := bytes.Cut(bytes.TrimLeft(first, " \t\r\n"), []byte("\n"))
	words := strings.Fields(strings.ToUpper(string(line)))
	switch {
	case len(words) == 0:
		return undecided
	case !whole && beginsRequest(words):
		return undecided
	case len(words) >= 3 && strings.HasPrefix(words[len(words)-1], "HTTP/"):
		return http1
	}
	return opaque
}

func beginsRequest(words []string) bool {
	for method := range strings.FieldsSeq("GET HEAD POST PUT DELETE CONNECT OPTIONS TRACE PATCH PRI") {
		if method == words[0] || len(words) == 1 && strings.HasPrefix(method, words[0]) {
			return true
		}
	}
	return false
}

var errSeenEnough = errors.New("only the server name was wanted")

// serverName reads the SNI of a ClientHello, and leaves the hello to be read again. It returns false
// if there is no hello.
func (s *stream) serverName() (name string, ok bool) {
	var seen bytes.Buffer
	_ = tls.Server(listenOnly{Conn: s, in: io.TeeReader(s, &seen)}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name, ok = hello.ServerName, true
			return nil, errSeenEnough
		},
	}).Handshake()
	s.unread = append(seen.Bytes(), s.unread...)
	return name, ok
}

// listenOnly lets crypto/tls parse a hello, and drops its reply.
type listenOnly struct {
	net.Conn
	in io.Reader
}

func (c listenOnly) Read(p []byte) (int, error) { return c.in.Read(p) }
func (listenOnly) Write(p []byte) (int, error)  { return len(p), nil }
