//go:build tools

package compose

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/e2e/harness"
)

// image is a part of this machine.
type image struct {
	// files keep their paths, and program goes from this machine's PATH to the image's.
	files   []string
	program string
	env     map[string]string
	// texts are more files, by their paths from the root.
	texts map[string]string
}

// shippedFiler puts the store where SeaweedFS's own image does, which the deployment cannot write.
const shippedFiler = "[leveldb2]\nenabled = true\ndir = \"/data/filerldb2\"\n"

// importImages makes a stand-in for each of the Dockerfile's base images, and names them to Compose.
func importImages(t *testing.T, scratch string) {
	system := slices.Concat(
		installed(t, "base-files", "ca-certificates", "coreutils", "curl", "dash", "findutils", "git", "grep", "mount", "openssl", "sed", "util-linux"),
		runtimes(t),
		[]string{"/etc/ssl/certs/ca-certificates.crt", "/etc/passwd", "/etc/group"})
	shell := installed(t, "dash", "coreutils")
	goroot, modules, cache := run(t, "go", "env", "GOROOT"), run(t, "go", "env", "GOMODCACHE"), run(t, "go", "env", "GOCACHE")

	var imports errgroup.Group
	for variable, standIn := range map[string]image{
		"BASE_IMAGE": {files: system},
		"GO_IMAGE": {
			files: slices.Concat(shell, tree(t, goroot+"/", "bin", "pkg", "src", "lib", "go.env", "VERSION"), buildInputs(t, modules, cache)),
			env: map[string]string{
				"PATH": goroot + "/bin:/usr/bin", "GOMODCACHE": modules, "GOCACHE": cache, "GOPROXY": "off", "GOFLAGS": run(t, "go", "env", "GOFLAGS"),
			},
		},
		"NATS_IMAGE":      {program: "nats-server"},
		"SEAWEEDFS_IMAGE": {program: "weed", files: shell, texts: map[string]string{"etc/seaweedfs/filer.toml": shippedFiler}},
		"HAPROXY_IMAGE":   {program: "haproxy"},
	} {
		tag := "stand-in/" + strings.ToLower(variable)
		t.Setenv(variable, tag)
		script := `list=$1; shift; tar --create --no-recursion --files-from "$list"`
		if standIn.program != "" {
			path := run(t, "sh", "-ec", `realpath "$(command -v $0)"`, standIn.program)
			standIn.files = slices.Concat(standIn.files, libraries(path))
			script += fmt.Sprintf(" --transform 's|^%s$|usr/local/bin/%[1]s|' -C '%s' %[1]s", filepath.Base(path), filepath.Dir(path))
		}
		for path, text := range standIn.texts {
			write(t, filepath.Join(scratch, tag, path), text)
			script += fmt.Sprintf(" -C '%s' %s", filepath.Join(scratch, tag), path)
		}
		list := write(t, filepath.Join(scratch, variable), strings.Join(withParents(standIn.files), "\n"))
		args := []string{"-ec", script + ` | docker import "$@"`, "sh", list}
		for name, value := range standIn.env {
			args = append(args, "--change", fmt.Sprintf("ENV %s=%q", name, value))
		}
		imports.Go(func() error {
			_, err := output(exec.Command("sh", append(args, "-", tag)...))
			return err
		})
	}
	require.NoError(t, imports.Wait())
}

// installed lists what Debian packages hold but for their manuals, and the libraries that they load.
func installed(t *testing.T, packages ...string) []string {
	files := slices.DeleteFunc(strings.Split(run(t, "dpkg-query", append([]string{"--listfiles"}, packages...)...), "\n"), func(path string) bool {
		_, err := os.Stat(path)
		return err != nil || strings.HasPrefix(path, "/usr/share/") && !strings.HasPrefix(path, "/usr/share/git-core")
	})
	programs := slices.DeleteFunc(slices.Clone(files), func(path string) bool {
		info, _ := os.Lstat(path) // it was just seen
		return !info.Mode().IsRegular() || info.Mode()&0o100 == 0
	})
	return append(files, libraries(programs...)...)
}

func libraries(programs ...string) []string {
	said, _ := exec.Command("ldd", programs...).Output() // it fails for a script or a static program
	var paths []string
	for _, match := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(string(said), -1) {
		paths = append(paths, match[1])
	}
	return paths
}

// withParents gives each file by its real folder, after the folders and links that lead to it.
func withParents(files []string) []string {
	var all []string
	seen := map[string]bool{"/": true}
	var add func(path string)
	add = func(path string) {
		if seen[path] {
			return
		}
		seen[path] = true
		add(filepath.Dir(path))
		dir, _ := filepath.EvalSymlinks(filepath.Dir(path)) // tar names a file that is missing
		if resolved := filepath.Join(dir, filepath.Base(path)); resolved != path {
			add(resolved)
			return
		}
		all = append(all, path)
		if target, err := os.Readlink(path); err == nil && filepath.IsAbs(target) {
			add(filepath.Clean(target))
		} else if err == nil {
			add(filepath.Join(dir, target))
		}
	}
	for _, file := range append(files, "/tmp") {
		add(filepath.Clean(file))
	}
	return all
}

func tree(t *testing.T, prefix string, names ...string) []string {
	for i := range names {
		names[i] = prefix + names[i]
	}
	return strings.Split(run(t, "find", append(names, "-name", "testdata", "-prune", "-o", "!", "-name", "*_test.go", "-print")...), "\n")
}

// buildInputs lists the modules that the Dockerfile's build would download, and what this machine has compiled
// of them. So that build is the real one, but takes seconds and not minutes.
func buildInputs(t *testing.T, modules, cache string) []string {
	list := func(args ...string) []string {
		command := exec.Command("go", args...)
		command.Dir, command.Env = harness.Project(t), append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
		said, err := output(command)
		require.NoError(t, err)
		return strings.Fields(said)
	}
	dirs := list("list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Dir}}{{end}}{{end}}", "./cmd/triplane")
	files := tree(t, "", slices.Compact(slices.Sorted(slices.Values(dirs)))...)
	files = append(files, strings.Fields(run(t, "find", modules+"/cache/download", "-name", "*.mod", "-o", "-name", "*.ziphash"))...)

	// In Go's cache, the entry KEY-a names its content OUTPUT-d.
	compiled := list("list", "-deps", "-export", "-f", "{{.Export}}", "./cmd/triplane")
	entries, err := filepath.Glob(cache + "/*/*-a")
	require.NoError(t, err)
	for _, entry := range entries {
		text, _ := os.ReadFile(entry) // Go may trim its cache
		if fields := strings.Fields(string(text)); len(fields) > 2 && slices.Contains(compiled, filepath.Join(cache, fields[2][:2], fields[2]+"-d")) {
			files = append(files, entry)
		}
	}
	return append(files, compiled...)
}
