package starter

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// manifest is what matters of a package.json.
type manifest struct {
	Scripts struct {
		Test  string `json:"test"`
		Build string `json:"build"`
		Lint  string `json:"lint"`
	} `json:"scripts"`
	PackageManager  string            `json:"packageManager"`
	Workspaces      json.RawMessage   `json:"workspaces"`
	Dependencies    map[string]string `json:"dependencies"`
	DevDependencies map[string]string `json:"devDependencies"`
}

func nodeRecipe(t tree) (recipe, error) {
	var m manifest
	if err := json.Unmarshal([]byte(t.read("package.json")), &m); err != nil {
		return recipe{}, fmt.Errorf("package.json cannot be read: %w", err)
	}
	versions := slices.AppendSeq(slices.Collect(maps.Values(m.Dependencies)), maps.Values(m.DevDependencies))
	lock := t.first("pnpm-lock.yaml", "yarn.lock", "package-lock.json", "npm-shrinkwrap.json")
	r := recipe{
		name: "node", tools: []string{"node", "npm"}, image: "node:24",
		sets: withGitHub(slices.ContainsFunc(versions, regexp.MustCompile(`^(github:|[\w-]+/)|//(git@)?github\.com/`).MatchString), "npm"),
		// CI keeps a test runner from watching for changes. The others keep npm from calling home in a check.
		env:    map[string]string{"CI": "1", "NPM_CONFIG_AUDIT": "false", "NPM_CONFIG_FUND": "false", "NPM_CONFIG_UPDATE_NOTIFIER": "false"},
		litter: []string{"node_modules"}, workspace: m.Workspaces != nil || t.has("pnpm-workspace.yaml"), alone: lock != "", relies: t.among(lock),
	}
	manager, release, install := m.manager(t, lock)
	r.about, r.setup = "a Node package, with "+manager, []string{install}
	if strings.HasPrefix(release, "@yarnpkg/") && !t.mentions("node-modules", ".yarnrc.yml") {
		r.litter = nil // it keeps its packages in the home
	}
	if release != "" {
		r.enter = `export PATH="$HOME/.local/bin:$PATH"`
		r.setup = []string{`npm install --global --prefix "$HOME/.local" ` + release, r.enter, install}
	}
	switch {
	case m.Scripts.Test != "" && !strings.Contains(m.Scripts.Test, "no test specified"): // as npm init leaves it
		r.checks = []check{{name: "test", run: manager + " run test"}}
	case m.Scripts.Build != "":
		r.checks = []check{{name: "build", run: manager + " run build"}}
	}
	if m.Scripts.Lint != "" {
		r.checks = append(r.checks, check{name: "lint", run: manager + " run lint", optional: true})
	}
	return r, nil
}

// manager returns the package manager, the npm package that it comes in unless it is npm, and its install command.
func (m manifest) manager(t tree, lock string) (name, release, install string) {
	var version string
	if pin := regexp.MustCompile(`^(npm|pnpm|yarn)@(\d{1,6}\.\d{1,6}\.\d{1,6})`).FindStringSubmatch(m.PackageManager); pin != nil {
		name, version = pin[1], pin[2]
	}
	either := func(locked bool, with, without string) string {
		if locked {
			return with
		}
		return without
	}
	switch name = cmp.Or(name, map[string]string{"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn"}[lock], "npm"); {
	case name == "pnpm":
		// A release of pnpm reads the lock files of few others.
		format := regexp.MustCompile(`lockfileVersion: ['"]?(\d+)|$`).FindStringSubmatch(t.read("pnpm-lock.yaml"))[1]
		version = cmp.Or(version, map[string]string{"5": "7", "6": "8"}[format], "10")
		return name, "pnpm@" + version, "pnpm install " + either(t.has("pnpm-lock.yaml"), "--frozen-lockfile", "--no-lockfile")
	case name == "yarn" && (version != "" && !strings.HasPrefix(version, "1.") || t.mentions("\n__metadata:", "yarn.lock")):
		return name, "@yarnpkg/cli-dist@" + cmp.Or(version, "4"), "yarn install " + either(t.has("yarn.lock"), "--immutable", "--no-immutable")
	case name == "yarn":
		return name, "yarn@" + cmp.Or(version, "1"), "yarn install " + either(t.has("yarn.lock"), "--frozen-lockfile", "--no-lockfile")
	default:
		return name, "", either(t.has("package-lock.json", "npm-shrinkwrap.json"), "npm ci", "npm install --no-package-lock")
	}
}
