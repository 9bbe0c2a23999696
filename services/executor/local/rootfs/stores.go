package rootfs

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/services/executor/sandbox/trust"
)

// bundles are where distributions keep their public roots.
var bundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// HostRoots returns the public roots that this machine trusts.
func HostRoots() trust.Roots { return hostTree.roots("") }

// roots reads the first bundle that there is, starting with a preferred one.
func (t tree) roots(preferred string) trust.Roots {
	for _, file := range slices.Concat([]string{preferred}, bundles) {
		if content := t.read(file); content != "" {
			return trust.ParseRoots([]byte(content))
		}
	}
	return trust.ParseRoots(nil)
}

// stores finds the system's bundle, and the store of each JVM, which reads no variable. It maps each to the
// file that replaces it.
func (t tree) stores(env map[string]string, folders []string) map[string]string {
	homes := []string{env["JAVA_HOME"]}
	for _, dir := range slices.Concat([]string{"/usr/lib/jvm", "/usr/lib64/jvm", "/usr/java", "/usr/local"}, folders) {
		homes = append(homes, t.list(dir)...)
	}
	for _, dir := range folders {
		homes = append(homes, dir, dir+"/lib/jvm")
	}
	for _, dir := range filepath.SplitList(env["PATH"]) {
		if java, ok := t.resolve(dir + "/java"); ok {
			homes = append(homes, path.Dir(path.Dir(java)))
		}
	}
	stores := map[string]string{}
	add := func(file, replacement string) {
		if file, ok := t.resolve(file); ok {
			if info, err := os.Lstat(path.Join(string(t), file)); err == nil && info.Mode().IsRegular() {
				stores[file] = replacement
			}
		}
	}
	for _, file := range bundles {
		add(file, trust.Bundle)
	}
	for _, home := range homes {
		for _, file := range slices.Concat(t.list(home+"/lib/security"), t.list(home+"/jre/lib/security")) {
			if strings.HasSuffix(file, "cacerts") {
				add(file, trust.Java)
			}
		}
	}
	return stores
}
