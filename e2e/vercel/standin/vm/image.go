//go:build linux

package vm

import (
	_ "embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

const (
	bundle = "/etc/ssl/certs/ca-certificates.crt"
	ownCA  = "/usr/local/share/ca-certificates/vercel-proxy-ca.crt"
	// become is a copy of setpriv that runs as root, for the members of the group sudo.
	become = "usr/lib/sudo-standin"
)

//go:embed sudo.sh
var sudo []byte

var etc = map[string]string{
	"passwd":        "root:x:0:0:root:/root:/bin/bash\nubuntu:x:1000:1000::/home/ubuntu:/bin/bash\nnobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n",
	"group":         "root:x:0:\nsudo:x:27:ubuntu\nusers:x:100:\nubuntu:x:1000:\nnogroup:x:65534:\n",
	"login.defs":    "USERGROUPS_ENAB yes\n",
	"hostname":      "sandbox\n",
	"hosts":         "127.0.0.1 localhost sandbox\n::1 localhost\n",
	"resolv.conf":   "nameserver 192.0.2.53\n",
	"nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}

// install writes a new disk's files under the working directory, while the host's are still in sight.
func install(cwd string) error {
	var errs []error
	try := func(more ...error) { errs = append(errs, more...) }
	for _, dir := range borrowed {
		if target, err := os.Readlink(dir); err == nil {
			try(os.Symlink(target, "."+dir))
		}
	}
	for _, dir := range []string{"etc/skel", "mnt", "opt", "srv", "sys", "var/lib", "var/log"} {
		try(os.MkdirAll(dir, 0o755))
	}
	for _, dir := range []string{"tmp", "var/tmp"} {
		try(os.Mkdir(dir, 0o755), os.Chmod(dir, 0o777|fs.ModeSticky))
	}
	for _, dir := range []string{"home/ubuntu", "vercel", "." + cwd} {
		try(os.MkdirAll(dir, 0o755), os.Chown(dir, userID, userID))
	}
	for name, content := range etc {
		try(os.WriteFile("etc/"+name, []byte(content), 0o644))
	}
	for _, file := range []string{"/etc/ld.so.cache", "/etc/os-release", "/etc/services", "/etc/protocols"} {
		if content, err := os.ReadFile(file); err == nil {
			try(os.WriteFile("."+file, content, 0o644))
		}
	}
	setpriv, err := os.ReadFile("/usr/bin/setpriv")
	try(err, os.WriteFile(become, setpriv, 0o700), os.Chown(become, 0, sudoGroup), os.Chmod(become, 0o750|fs.ModeSetuid))
	try(os.MkdirAll("usr/local/bin", 0o755), os.WriteFile("usr/local/bin/sudo", sudo, 0o755))
	try(os.Mkdir("root", 0o700), os.Symlink("/proc/self/mounts", "etc/mtab"))
	return errors.Join(errs...)
}

// trust writes this boot's certificates.
func (l layout) trust(public []byte) error {
	return errors.Join(
		os.MkdirAll(filepath.Dir(bundle), 0o755), os.WriteFile(bundle, slices.Concat(public, l.Roots, l.CA), 0o644),
		os.MkdirAll(filepath.Dir(ownCA), 0o755), os.WriteFile(ownCA, l.CA, 0o644))
}
