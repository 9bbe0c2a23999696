//go:build linux

package network

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/e2e/harness"
)

const isolatedVariable = "TRIPLANE_E2E_ISOLATED"

// isolate runs a test again on a machine of its own: namespaces with only loopback, in which any port is
// free and the system's resolver is the test's. A site there needs no config.
func isolate(t *testing.T, test func(site, *nameServer)) {
	if os.Getenv(isolatedVariable) != "" {
		raiseLoopback(t)
		s := newSite(t)
		s.Setenv("SSL_CERT_FILE", s.Write("upstream-ca.pem", s.servers.CA()))
		test(s, startNameServer(t))
		return
	}
	t.Parallel()
	again := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), isolatedVariable+"=1", "TRIPLANE_E2E_BINARY="+harness.New(t).Binary)
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS}
	if uid, gid, attr := os.Getuid(), os.Getgid(), again.SysProcAttr; uid != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE}
	}
	said, err := again.CombinedOutput()
	require.NoError(t, err, "%s", said)
	require.Contains(t, string(said), "--- PASS: "+t.Name())
}

// raiseLoopback also makes sure that this is no real machine's network.
func raiseLoopback(t *testing.T) {
	interfaces, err := net.Interfaces()
	require.NoError(t, err)
	for _, i := range interfaces {
		require.Zero(t, i.Flags&net.FlagUp, "%s is up, so the namespace is not new", i.Name)
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	require.NoError(t, err)
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	require.NoError(t, err)
	request.SetUint16(unix.IFF_UP)
	require.NoError(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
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
