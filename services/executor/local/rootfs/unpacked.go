package rootfs

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/trust"
)

// Unpacked plans the root of an image that lies in a folder and has the given variables. It also returns the
// public roots that the image trusts, which may be none.
func Unpacked(dir string, env map[string]string) (Image, trust.Roots) {
	t := tree(dir)
	im := Image{
		Tree: dir, Files: madeUpFiles(), Paths: []string{"/dev", "/proc", "/sys", sandbox.Mailboxes, trust.Folder},
		Env: map[string]string{"LANG": "C.UTF-8"},
	}
	maps.Copy(im.Env, env)
	// The image's own home would be read-only.
	im.Env["HOME"], im.Env["PATH"] = sandbox.Home, cmp.Or(env["PATH"], strings.Join(usualPath, ":"))
	for name, entry := range map[string]string{"/etc/passwd": userEntry, "/etc/group": groupEntry} {
		if own := t.read(name); own != "" {
			im.Files[name] = withUser(own, entry)
		}
	}
	if t.read("/etc/nsswitch.conf") != "" {
		delete(im.Files, "/etc/nsswitch.conf")
	}
	im.Stores = t.stores(im.Env, nil)
	return im, t.roots(env["SSL_CERT_FILE"])
}

// withUser adds the guest's entry to a list of users or groups, unless the image has a name of its own for that id.
func withUser(list, entry string) string {
	for line := range strings.SplitSeq(list, "\n") {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[2] == fmt.Sprint(User) {
			return list
		}
	}
	return strings.TrimSuffix(list, "\n") + "\n" + entry
}

// tree is a root folder that nobody changes. Whatever its links say, they lead to nothing outside it.
type tree string

const hostTree tree = "/"

// resolve returns the path, with no link in it, of something that exists in the tree.
func (t tree) resolve(p string) (string, bool) {
	full, err := securejoin.SecureJoin(string(t), p)
	if err == nil {
		_, err = os.Lstat(full)
	}
	return path.Join("/", strings.TrimPrefix(full, string(t))), err == nil
}

// list returns the paths of what a folder holds.
func (t tree) list(dir string) (paths []string) {
	if dir, ok := t.resolve(dir); ok {
		entries, _ := os.ReadDir(path.Join(string(t), dir)) // one that cannot be read holds nothing of use
		for _, entry := range entries {
			paths = append(paths, path.Join(dir, entry.Name()))
		}
	}
	return paths
}

// read returns the content of a small regular file, or nothing.
func (t tree) read(p string) string {
	const largest = 4 << 20
	p, ok := t.resolve(p)
	p = path.Join(string(t), p)
	if info, err := os.Lstat(p); !ok || err != nil || !info.Mode().IsRegular() || info.Size() > largest {
		return ""
	}
	content, _ := os.ReadFile(p) // as if it were absent
	return string(content)
}
