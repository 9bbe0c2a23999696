package starter

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

func pythonRecipe(t tree) recipe {
	const makeVenv = `python3 -m venv "$HOME/venv"`
	requirements := t.among("requirements.txt", "requirements-dev.txt", "requirements_dev.txt", "dev-requirements.txt", "requirements-test.txt", "test-requirements.txt")
	manifests, project := append([]string{"pyproject.toml", "setup.py", "setup.cfg"}, requirements...), t.read("pyproject.toml")
	r := recipe{
		name: "python", tools: []string{"python3"}, image: "python:3.13", enter: `. "$HOME/venv/bin/activate"`,
		sets:      withGitHub(t.mentions("git+https://github.com/", manifests...) || t.mentions(`git = "https://github.com/`, "pyproject.toml"), "pypi"),
		env:       map[string]string{"PYTHONPYCACHEPREFIX": home + "/pycache", "PIP_DISABLE_PIP_VERSION_CHECK": "1"},
		workspace: strings.Contains(project, "[tool.uv.workspace]"), alone: t.has("uv.lock", "poetry.lock"), relies: t.among("uv.lock", "poetry.lock"),
	}
	// A manager gets an environment of its own, so that its needs do not mix with the project's.
	manager := func(name string) []string {
		return []string{`python3 -m venv "$HOME/tools"`, `"$HOME/tools/bin/pip" install ` + name}
	}
	withTools, addPytest := r.enter+` && export PATH="$PATH:$HOME/tools/bin"`, "pip install pytest"
	switch extras := testExtras(project); {
	case t.has("uv.lock"):
		r.about, r.enter, addPytest = "a Python project, with uv", withTools, "uv pip install pytest"
		r.env["UV_PROJECT_ENVIRONMENT"] = home + "/venv"
		sync := strings.Join(append([]string{`"$HOME/tools/bin/uv" sync --frozen --all-packages`}, extras...), " --extra ")
		r.setup = append(manager("uv"), sync, r.enter)
	case t.has("poetry.lock") || strings.Contains(project, "[tool.poetry"):
		r.about, r.enter = "a Python project, with Poetry", withTools
		r.setup = append(manager("poetry"), makeVenv, r.enter, strings.Join(append([]string{"poetry install --no-interaction"}, extras...), " --extras "))
		if !t.has("poetry.lock") {
			r.setup = append(r.setup, "rm poetry.lock")
		}
	default:
		r.about, r.setup = "a Python project, with pip", append([]string{makeVenv, r.enter}, pipInstalls(t, project, requirements, extras)...)
	}
	test := pythonTests(t, manifests)
	if strings.HasSuffix(test.run, "pytest") {
		r.setup, r.env["PYTEST_ADDOPTS"] = append(r.setup, addPytest), "-p no:cacheprovider"
	}
	r.checks = []check{test}
	return r
}

func pipInstalls(t tree, project string, requirements, extras []string) (lines []string) {
	for _, name := range requirements {
		lines = append(lines, "pip install -r "+name)
	}
	// An application with a list of requirements is often no package that pip could build.
	if t.has("setup.py") || section(project, "build-system") != "" || section(project, "project") != "" && len(requirements) == 0 {
		self := "."
		if len(extras) > 0 {
			self = "'.[" + strings.Join(extras, ",") + "]'"
		}
		lines = append(lines, "pip install -e "+self) // editable, so that the checks test what a step changed
	}
	return lines
}

// testExtras returns the optional dependencies that tests commonly need.
func testExtras(project string) (names []string) {
	for _, match := range regexp.MustCompile(`(?m)^(dev|test|tests|testing) *=`).FindAllStringSubmatch(section(project, "project.optional-dependencies"), 4) {
		names = append(names, match[1])
	}
	return names
}

// pythonTests chooses unittest only where it would find the tests, since it may pass with none.
func pythonTests(t tree, manifests []string) check {
	tests := t.glob("test*.py", "*_test.py", "*/test*.py", "*/*_test.py", "*/*/test*.py", "*/*/*/test*.py")
	tests = slices.DeleteFunc(tests, func(name string) bool { return strings.HasPrefix(name, ".") })
	pytest := t.has("pytest.ini", "conftest.py", "tests/conftest.py") || t.mentions("pytest", manifests...)
	if len(tests) == 0 {
		return check{name: "syntax", run: "python -m compileall -q ."}
	}
	folder := path.Dir(tests[0])
	switch {
	case pytest:
	case t.has("manage.py"):
		return check{name: "test", run: "python manage.py test"}
	case slices.ContainsFunc(tests, func(name string) bool {
		return path.Dir(name) != folder || !strings.HasPrefix(path.Base(name), "test") || !t.mentions("unittest", name)
	}):
	case folder == "." || t.has(folder+"/__init__.py") && !strings.Contains(folder, "/"):
		return check{name: "test", run: "python -m unittest"}
	case folder == "tests" || folder == "test":
		return check{name: "test", run: "python -m unittest discover -s " + folder}
	}
	return check{name: "test", run: "python -m pytest"}
}
