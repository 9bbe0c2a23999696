package starter

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/local/rootfs"
)

// machine compares the tools of the user's shell with those of a sandbox in the host image.
type machine struct{ image rootfs.Image }

func thisMachine(folders []string) (machine, error) {
	image, err := rootfs.Host(folders, nil)
	return machine{image}, err
}

// Unseen returns where the user's shell finds a program, if a sandbox in the host image would find none of that name.
func Unseen(c *config.Config, name string) string {
	m, err := thisMachine(c.HostImage.Folders)
	if err != nil || strings.Contains(name, "/") || m.find(name) != "" {
		return ""
	}
	file, _ := exec.LookPath(name)
	return file
}

// foldersFor returns the folders that a sandbox needs to run the same tools as the user does. Where it cannot be
// given one, the system's own will do. Failing that, the tool is lacking.
func (m machine) foldersFor(ctx context.Context, tools []string) (folders []string, lacking string) {
	for _, tool := range tools {
		inside := m.find(tool)
		if slices.ContainsFunc(folders, func(folder string) bool { return program(folder, tool) != "" }) || inside != "" && inside == onPath(tool) {
			continue
		}
		switch folder := installation(ctx, tool); {
		case folder != "" && program(folder, tool) != inside:
			folders = append(folders, folder)
		case inside == "":
			return nil, tool
		}
	}
	return folders, ""
}

// find returns the file that a name would run in the sandbox, if any.
func (m machine) find(tool string) string {
	for _, bin := range filepath.SplitList(m.image.Env["PATH"]) {
		if file := onPath(filepath.Join(bin, tool)); file != "" && layer.WithinAny(file, m.image.Paths) {
			return file
		}
	}
	return ""
}

// onPath returns the file that a name or a path runs on this machine, if any.
func onPath(name string) string {
	file, err := exec.LookPath(name)
	if err != nil {
		return ""
	}
	file, _ = filepath.EvalSymlinks(file)
	return file
}

func program(folder, tool string) string { return onPath(filepath.Join(folder, "bin", tool)) }

// installation returns the folder that holds the user's tool in its bin, if a sandbox may be shown that folder.
func installation(ctx context.Context, tool string) string {
	file := onPath(tool)
	if file == "" {
		return ""
	}
	folder := filepath.Dir(filepath.Dir(file))
	// What the shell finds is often a version manager's stand-in, so a toolchain is asked where it lies.
	if question := map[string][]string{
		"go":      {"go", "env", "GOROOT"},
		"cargo":   {"rustc", "--print", "sysroot"},
		"node":    {"node", "-p", "path.resolve(process.execPath, '../..')"},
		"python3": {"python3", "-I", "-c", "import sys; print(sys.base_prefix)"},
		"ruby":    {"ruby", "-e", "puts RbConfig::CONFIG['prefix']"},
	}[tool]; question != nil {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		command := exec.CommandContext(ctx, question[0], question[1:]...)
		command.Dir = "/" // in the project, a file such as rust-toolchain.toml could choose the program that runs
		answer, err := command.Output()
		if folder = strings.TrimSpace(string(answer)); err != nil {
			return ""
		}
	}
	if !filepath.IsAbs(folder) || program(folder, tool) == "" || !showable(folder) {
		return ""
	}
	return folder
}

// showable refuses a folder that holds more than tools, such as ~/.cargo with its tokens, and one whose programs
// need libraries from elsewhere in a package manager's tree.
func showable(folder string) bool {
	home := homeFolder()
	folder, err := filepath.EvalSymlinks(folder)
	if err != nil || !filepath.IsAbs(home) || folder == "/" || layer.Within(home, folder) || filepath.Dir(folder) == home && strings.HasPrefix(filepath.Base(folder), ".") {
		return false
	}
	return !layer.WithinAny(folder, []string{"/nix", "/snap"}) && !strings.Contains(folder, "/Cellar/")
}
