package starter

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/contract"
)

type files map[string]string

// folder makes one that holds the files, each of which can be executed.
func folder(t *testing.T, all files) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for name, content := range all {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755))
	}
	return dir
}

// inImage asks for a job that does not depend on this machine's tools.
func inImage(dir string) Request {
	return Request{Dir: dir, Name: "job.yaml", Image: "tools:1", Config: &config.Config{}}
}

func plan(t *testing.T, r Request) (*Draft, contract.Job) {
	t.Helper()
	d, err := Plan(t.Context(), r)
	require.NoError(t, err)
	doc, err := contract.Parse("job.yaml", []byte(d.Job))
	require.NoError(t, err)
	_, err = contract.Resolve(doc.Job, nil)
	require.NoError(t, err)
	return d, doc.Job
}

func commands(steps []contract.Step) string {
	var all []string
	for _, step := range steps {
		all = append(all, step.Run.Shell)
	}
	return strings.Join(all, "\n")
}

func allowed(job contract.Job) string {
	var hosts []string
	for _, rule := range job.Contract.Execution.Network.Allow {
		hosts = append(hosts, strings.TrimPrefix(rule.Host, contract.SetPrefix))
	}
	return strings.Join(hosts, " ")
}

const tested = `{"scripts": {"test": "vitest"}}`

func TestEachKindOfProjectGetsItsOwnCommands(t *testing.T) {
	for name, c := range map[string]struct {
		files              files
		sets, setup, check string
	}{
		"nothing":     {files{"notes.txt": ""}, "", "", ""},
		"go":          {files{"go.mod": "", "Makefile": "test:"}, "go", "go mod download", "go test ./..."},
		"vendored go": {files{"go.mod": "", "vendor/modules.txt": ""}, "", "", "go test ./..."},
		"npm":         {files{"package.json": "\ufeff" + tested, "package-lock.json": ""}, "npm", "npm ci", "npm run test"},
		"npm init":    {files{"package.json": `{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}`}, "npm", "--no-package-lock", ""},
		"from github": {files{"package.json": `{"dependencies": {"a": "github:acme/a"}, "scripts": {"build": "tsc"}}`}, "github npm", "npm install", "npm run build"},
		"pnpm 8":      {files{"package.json": tested, "pnpm-lock.yaml": "lockfileVersion: '6.0'\n"}, "npm", "pnpm@8\n", "pnpm run test"},
		"pinned pnpm": {files{"package.json": `{"packageManager": "pnpm@9.1.0+sha256.ab; rm x"}`}, "npm", "pnpm@9.1.0\n", ""},
		"yarn":        {files{"package.json": tested, "yarn.lock": ""}, "npm", "yarn install --frozen-lockfile", "yarn run test"},
		"modern yarn": {files{"package.json": tested, "yarn.lock": "#\r\n__metadata:\r\n"}, "npm", "yarn install --immutable", "yarn run test"},
		"pip":         {files{"requirements.txt": "", "tests/test_a.py": "def test_a(): pass"}, "pypi", "-r requirements.txt\npip install pytest", "python -m pytest"},
		"unittest":    {files{"setup.py": "", "tests/test_a.py": "import unittest"}, "pypi", "pip install -e .", "unittest discover -s tests"},
		"no tests":    {files{"pyproject.toml": "[project]\nname = 'a'\n[project.optional-dependencies]\ndocs = []\ndev = []\n[x]\ntest = 1"}, "pypi", "-e '.[dev]'", "compileall"},
		"django":      {files{"requirements.txt": "", "manage.py": "", "shop/tests.py": ""}, "pypi", "pip install", "manage.py test"},
		"uv":          {files{"pyproject.toml": "", "uv.lock": "", "a_test.py": ""}, "pypi", "sync --frozen", "python -m pytest"},
		"poetry":      {files{"pyproject.toml": "[tool.poetry]", "test_a.py": "import unittest"}, "pypi", "--no-interaction\nrm poetry.lock", "python -m unittest"},
		"rust":        {files{"Cargo.toml": "", "Cargo.lock": ""}, "crates", "cargo fetch --locked", "cargo test --offline"},
		"maven":       {files{"pom.xml": ""}, "maven", "mvn --batch-mode", "--offline test"},
		"gradlew":     {files{"build.gradle.kts": "", "gradlew": ""}, "github gradle maven", "sh gradlew", "--offline test"},
		"ruby":        {files{"Gemfile": "gem 'rspec'", "spec/a_spec.rb": ""}, "rubygems", "bundle install", "bundle exec rspec"},
		"make test":   {files{"Makefile": "check:\r\nall test: a\r\n"}, "", "", "make test"},
		"make":        {files{"Makefile": ".PHONY: test\ntest := 1\nlatest:\n"}, "", "", "make"},
		"two kinds":   {files{"go.mod": "", "package.json": tested}, "go npm", "go mod download\nnpm install", "go test ./...\nnpm run test"},
	} {
		t.Run(name, func(t *testing.T) {
			_, job := plan(t, inImage(folder(t, c.files)))
			assert.Equal(t, c.sets, allowed(job))
			for want, steps := range map[*string][]contract.Step{&c.setup: job.Setup, &c.check: job.Checks} {
				assert.Contains(t, commands(steps), *want)
				assert.Equal(t, *want == "", len(steps) == 0)
			}
			assert.Empty(t, job.Steps[0].Network.Allow, "the work gets none of setup's hosts")
		})
	}
	_, job := plan(t, inImage(folder(t, files{"Makefile": ".PHONY: test\ntest := 1\nlatest:\n"})))
	assert.Equal(t, "make", commands(job.Checks))
}

func TestAFolderInAProjectGetsAJobOnAllOfIt(t *testing.T) {
	top := folder(t, files{
		".git/HEAD": "", "go.mod": "", "package.json": `{"workspaces": ["web/*"]}`, "my pkg/a.go": "",
		"web/a/package.json": "{}", "web/own/package.json": "{}", "web/own/yarn.lock": "", "tools/go.mod": "", "tools/x/a.go": "",
	})
	for dir, want := range map[string][2]string{
		".": {".", ""}, "my pkg": {"..", "my pkg"}, "web/a": {"../..", "web/a"}, "web/own": {".", ""}, "tools": {".", ""}, "tools/x": {"..", "x"},
	} {
		_, job := plan(t, inImage(filepath.Join(top, dir)))
		assert.Equal(t, want, [2]string{job.Source.Dir, job.Steps[0].Cwd}, dir)
	}

	t.Setenv("HOME", top)
	_, job := plan(t, inImage(filepath.Join(top, "my pkg")))
	assert.Equal(t, ".", job.Source.Dir, "a home is never sent")

	d, _ := plan(t, inImage(folder(t, files{"api/go.mod": "", "docs/a.md": ""})))
	assert.Equal(t, []string{"there are projects in api: for a job with setup and checks, run `triplane new` on one"}, d.Warnings)
}

func TestWhatGitDoesNotIgnoreIsNamed(t *testing.T) {
	d, _ := plan(t, inImage(folder(t, files{"package.json": "{}"})))
	assert.Contains(t, strings.Join(d.Warnings, ""), "add node_modules/ to .gitignore")
	top := folder(t, files{".git/HEAD": "", ".gitignore": "node_modules/\n", "web/package.json": "{}"})
	d, _ = plan(t, inImage(filepath.Join(top, "web")))
	assert.Empty(t, d.Warnings)
}

func TestAJobOnAllOfTheHomeIsWarnedOf(t *testing.T) {
	users := folder(t, files{"ann/shop/price": ""})
	t.Setenv("HOME", filepath.Join(users, "ann"))
	for dir, warned := range map[string]bool{".": true, "ann": true, "ann/shop": false} {
		d, _ := plan(t, inImage(filepath.Join(users, dir)))
		assert.Equal(t, warned, strings.Contains(strings.Join(d.Warnings, "\n"), "all of your home"), dir)
	}
}

func TestNothingIsReplacedUnasked(t *testing.T) {
	outside := folder(t, files{"precious": "mine"})
	dir := folder(t, nil)
	d, _ := plan(t, inImage(dir))
	require.NoError(t, os.Symlink(filepath.Join(outside, "precious"), filepath.Join(dir, "job.yaml")))
	require.ErrorIs(t, d.Write(false), os.ErrExist)
	assert.NoDirExists(t, filepath.Join(dir, ".triplane"))

	require.NoError(t, d.Write(true))
	require.NoError(t, d.Write(false), "the same files again are no loss")
	assert.Equal(t, d.Job, tree{os.DirFS(dir)}.read("job.yaml"))
	assert.Equal(t, "mine", tree{os.DirFS(outside)}.read("precious"))

	require.NoError(t, os.RemoveAll(filepath.Join(dir, ".triplane")))
	require.NoError(t, os.Symlink(outside, filepath.Join(dir, ".triplane")))
	require.Error(t, d.Write(true))
	assert.NoFileExists(t, filepath.Join(outside, "job.schema.json"))
}

func TestAProjectThatCannotBeReadIsRefused(t *testing.T) {
	piped := folder(t, nil)
	require.NoError(t, syscall.Mkfifo(filepath.Join(piped, "package.json"), 0o644))
	for dir, want := range map[string]string{
		piped:                                  "package.json cannot be read",
		folder(t, files{"package.json": "{,"}): "package.json cannot be read",
		filepath.Join(piped, "gone"):           "no such file",
	} {
		_, err := Plan(t.Context(), inImage(dir))
		assert.ErrorContains(t, err, want)
	}
}

func TestToolsThatTheSandboxWouldNotSee(t *testing.T) {
	home := folder(t, files{
		".cargo/bin/cargo": "", ".cargo/bin/rustc": "#!/bin/sh\necho \"$PWD\" >\"$HOME/asked-in\"; echo \"$HOME/$SYSROOT\"",
		".rustup/stable/bin/cargo": "",
	})
	t.Setenv("HOME", home)
	t.Setenv("PATH", filepath.Join(home, ".cargo/bin"))
	t.Setenv("SYSROOT", ".rustup/stable")
	dir := folder(t, files{"Cargo.toml": ""})
	t.Chdir(dir)
	r := Request{Dir: dir, Name: "job.yaml", Local: true, Config: &config.Config{}}

	d, job := plan(t, r)
	require.NoError(t, d.Write(false))
	written, err := config.Load(d.Config)
	require.NoError(t, err)
	assert.Equal(t, []string{filepath.Join(home, ".rustup/stable")}, written.HostImage.Folders)
	assert.Empty(t, job.Image)
	assert.Contains(t, d.Job, "# Add `--config .triplane/config.yaml`")
	assert.Equal(t, "/\n", tree{os.DirFS(home)}.read("asked-in"), "nothing is run in the project")

	require.NoError(t, os.WriteFile(d.Config, []byte("contracts: ."), 0o644))
	require.ErrorIs(t, d.Write(false), os.ErrExist, "a config that came with the project is not offered as ours")

	r.Config = written
	d, _ = plan(t, r)
	assert.Empty(t, d.Config)
	assert.NotContains(t, d.Job, "--config")
	assert.Empty(t, d.Warnings, "that config is all that the job needs")

	t.Setenv("SYSROOT", ".cargo")
	m := machine{} // one whose system has no tools
	folders, lacking := m.foldersFor(t.Context(), []string{"cargo"})
	assert.Empty(t, folders, "that folder holds tokens")
	assert.Equal(t, "cargo", lacking)
}

func TestAToolThatIsNowhereBringsAnImage(t *testing.T) {
	t.Setenv("PATH", "")
	j := job{project: project{recipes: []recipe{{about: "a project", tools: []string{"no-such-tool"}, image: "tools:1"}}}}
	d := &Draft{}
	_, err := d.equip(t.Context(), Request{Local: true, Config: &config.Config{}}, &j)
	require.NoError(t, err)
	assert.Equal(t, "tools:1", j.Image)
	assert.Contains(t, d.Warnings[0], "has no no-such-tool")
}

// Whatever a project's files and its folder's name hold, the job is valid, and its commands have none of their text.
func FuzzProject(f *testing.F) {
	names := []string{"package.json", "pnpm-lock.yaml", "yarn.lock", "pyproject.toml", "uv.lock", "Makefile", "Cargo.toml", "Gemfile", "pom.xml", "test_a.py"}
	f.Add(uint16(3), `{"packageManager": "pnpm@1.2.3§", "scripts": {"lint": "§"}}`, "a: #\u0085\xff“")
	f.Add(uint16(8+16+512), "[project.optional-dependencies]\ntest = [\"§\"]\ndev§ = 1", " ")
	f.Add(uint16(32), "§ test: x", "1.10")
	f.Fuzz(func(t *testing.T, present uint16, content, name string) {
		all := fstest.MapFS{}
		for i, name := range names {
			if present>>i&1 == 1 {
				all[name] = &fstest.MapFile{Data: []byte(content)}
			}
		}
		recipes, err := recipesFor(tree{all})
		if err != nil {
			require.Contains(t, all, "package.json")
			return
		}
		text, err := job{project: project{root: "/" + name, up: ".", down: ".", recipes: recipes}}.render()
		require.NoError(t, err)
		doc, err := contract.Parse("job.yaml", []byte(text))
		require.NoError(t, err)
		assert.Regexp(t, `^[ -~\n]*$`, commands(slices.Concat(doc.Job.Setup, doc.Job.Steps, doc.Job.Checks)))
		assert.Equal(t, nameOf("/"+name), doc.Job.Name)
	})
}
