//go:build linux

package network

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/e2e/harness"
)

// isolate runs a test on a machine of its own, whose resolver is the test's. A site there needs no config.
func isolate(t *testing.T, test func(site, *nameServer)) {
	harness.Isolate(t, func() {
		s := newSite(t)
		s.Setenv("SSL_CERT_FILE", s.Write("upstream-ca.pem", s.servers.CA()))
		test(s, startNameServer(t))
	})
}

// nameServer leads every name to loopback, and remembers which it was asked.
type nameServer struct {
	mu    sync.Mutex
	names []string
}

func startNameServer(t *testing.T) *nameServer {
	require.NoError(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	for name, content := range map[string]string{"resolv.conf": "nameserver 127.0.0.1", "nsswitch.conf": "hosts: dns"} {
		file := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.WriteFile(file, fmt.Appendln(nil, content), 0o644))
		if _, err := os.Stat("/etc/" + name); err == nil { // without it, the default is the same
			require.NoError(t, unix.Mount(file, "/etc/"+name, "", unix.MS_BIND, ""))
		}
	}
	conn, err := net.ListenPacket("udp", "127.0.0.1:53")
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	server := &nameServer{}
	go func() {
		packet := make([]byte, 1<<10)
		for n, from, err := conn.ReadFrom(packet); err == nil; n, from, err = conn.ReadFrom(packet) {
			_, _ = conn.WriteTo(server.answer(packet[:n]), from) // the test fails without the answer
		}
	}()
	return server
}

func (s *nameServer) answer(packet []byte) []byte {
	var message dnsmessage.Message
	if message.Unpack(packet) != nil || len(message.Questions) != 1 {
		return nil
	}
	question := message.Questions[0]
	s.mu.Lock()
	defer s.mu.Unlock()
	s.names = append(s.names, strings.TrimSuffix(question.Name.String(), "."))
	message.Response, message.RecursionAvailable, message.Additionals = true, true, nil
	if question.Type == dnsmessage.TypeA {
		message.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
			Body:   &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}},
		}}
	}
	packet, _ = message.Pack() // it was just unpacked
	return packet
}

// asked returns each name once, sorted.
func (s *nameServer) asked() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(s.names)))
}
