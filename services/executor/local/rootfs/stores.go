package rootfs

import (
	"os"
	"path/filepath"

	"github.com/triplane-run/triplane/services/executor/sandbox/trust"
)

// bundles are where distributions keep their public roots.
var bundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// Roots returns the public roots that this machine trusts.
func Roots() trust.Roots {
	for _, file := range bundles {
		if content, err := os.ReadFile(file); err == nil {
			return trust.ParseRoots(content)
		}
	}
	return trust.Roots{}
}

// findStores looks for the system's bundle, and for the store of each JVM, which reads no variable.
func (im *Image) findStores(folders []string) map[string]string {
	homes := []string{"/usr/lib/jvm/*", "/usr/lib64/jvm/*", "/usr/java/*", "/usr/local/*"}
	for _, dir := range folders {
		homes = append(homes, dir, dir+"/*", dir+"/lib/jvm")
	}
	for _, dir := range filepath.SplitList(im.Env["PATH"]) {
		if java, err := filepath.EvalSymlinks(dir + "/java"); err == nil {
			homes = append(homes, filepath.Dir(filepath.Dir(java)))
		}
	}
	var keyStores []string
	for _, home := range homes {
		for _, pattern := range []string{"/lib/security/*cacerts", "/jre/lib/security/*cacerts"} {
			matches, _ := filepath.Glob(home + pattern) // a folder's odd name matches nothing
			keyStores = append(keyStores, matches...)
		}
	}

	stores := map[string]string{}
	for replacement, files := range map[string][]string{trust.Bundle: bundles, trust.Java: keyStores} {
		for _, file := range files {
			if source, err := filepath.EvalSymlinks(file); err == nil {
				for _, place := range im.shownAt(source) {
					stores[place] = replacement
				}
			}
		}
	}
	return stores
}
