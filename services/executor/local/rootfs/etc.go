package rootfs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Who and where a command is.
const (
	// User is both the user id and the group id.
	User     = 1000
	Hostname = "sandbox"
	// resolver could be any address outside loopback, since the gateway answers at all of them. This one
	// is set aside for documentation, so it is nobody's.
	resolver = "192.0.2.53"
)

var (
	userEntry  = fmt.Sprintf("sandbox:x:%d:%d:Sandbox:%s:/bin/sh\n", User, User, sandbox.Home)
	groupEntry = fmt.Sprintf("sandbox:x:%d:\n", User)
)

func madeUpFiles() map[string]string {
	return map[string]string{
		"/etc/passwd":        "root:x:0:0:root:/root:/usr/sbin/nologin\n" + userEntry + "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n",
		"/etc/group":         "root:x:0:\n" + groupEntry + "nogroup:x:65534:\n",
		"/etc/hostname":      Hostname + "\n",
		"/etc/hosts":         "127.0.0.1 localhost " + Hostname + "\n::1 localhost ip6-localhost\n",
		"/etc/resolv.conf":   "nameserver " + resolver + "\n",
		"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n",
	}
}

// harmless matches what tools need from the host's /etc. Files in which people keep registry tokens
// or proxy passwords, such as gitconfig, npmrc, pip.conf and Maven's settings.xml, do not belong here.
var harmless = []string{
	"alternatives", "ld.so.cache", "ld-musl-*.path", "os-release", "debian_version",
	"protocols", "services", "mime.types", "terminfo", "fonts",
	"ssl/certs", "ssl/cert.pem", "ssl/ca-bundle.pem", "ssl/openssl.cnf", "ca-certificates/extracted", "crypto-policies",
	"pki/ca-trust/extracted", "pki/java", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf",
	"java", "java*-openjdk", "maven/m2.conf", "maven/logging", "python3", "python3.*",
}

func hostEtc() []string {
	var entries []string
	top, _ := os.ReadDir("/etc") // a machine without it has nothing to offer
	for _, pattern := range harmless {
		if !strings.Contains(pattern, "*") {
			entries = append(entries, "/etc/"+pattern)
			continue
		}
		for _, entry := range top {
			if ok, _ := filepath.Match(pattern, entry.Name()); ok {
				entries = append(entries, "/etc/"+entry.Name())
			}
		}
	}
	return entries
}

// Version names the distribution and its release.
func Version() string {
	for _, file := range []string{"/etc/os-release", "/usr/lib/os-release"} {
		content, _ := os.ReadFile(file) // either may be missing
		for line := range strings.Lines(string(content)) {
			if name, ok := strings.CutPrefix(line, "PRETTY_NAME="); ok {
				return strings.Trim(name, "\"'\n")
			}
		}
	}
	return "unknown distribution"
}
