package starter

import (
	"regexp"
	"strings"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// recipe is how to prepare and test one kind of project. Its commands hold nothing from the project's files but
// version numbers.
//
// Setup must leave all that the checks need, since they have no network. And it should change nothing in the
// workspace that a step might change too, which would fail the job. So caches and build output go to the sandbox's
// home, and a lock file is followed and never written.
type recipe struct {
	name, about string
	// tools are the programs that it needs, and image is a public one that has them.
	tools []string
	image string
	// sets are the host sets that setup needs.
	sets []string
	env  map[string]string
	// enter, if it is set, comes before each command that follows setup.
	enter  string
	setup  []string
	checks []check
	// relies lists the files that setup was chosen by, and that some projects have git ignore.
	relies []string
	// litter lists the folders of the workspace that its tools write all the same.
	litter []string
	// workspace is set if projects of its kind below it are its members, except those that stand alone.
	workspace, alone bool
}

type check struct {
	name, run string
	optional  bool
}

// home is a sandbox's HOME, for a variable's value, which no shell expands.
const home = sandbox.Home

// recipesFor returns one for each kind of project in a folder. A Makefile counts only where there is no other.
func recipesFor(t tree) (recipes []recipe, err error) {
	if t.has("go.mod", "go.work") {
		recipes = append(recipes, goRecipe(t))
	}
	if t.has("Cargo.toml") {
		recipes = append(recipes, rustRecipe(t))
	}
	if t.has("pom.xml") {
		recipes = append(recipes, mavenRecipe(t))
	} else if t.has("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts") {
		recipes = append(recipes, gradleRecipe(t))
	}
	if t.has("Gemfile") {
		recipes = append(recipes, rubyRecipe(t))
	}
	if t.has("pyproject.toml", "setup.py", "requirements.txt") {
		recipes = append(recipes, pythonRecipe(t))
	}
	if t.has("package.json") {
		node, err := nodeRecipe(t)
		if err != nil {
			return nil, err
		}
		recipes = append(recipes, node)
	}
	if makefile := t.first("GNUmakefile", "makefile", "Makefile"); makefile != "" && len(recipes) == 0 {
		recipes = append(recipes, makeRecipe(t.read(makefile)))
	}
	return recipes, nil
}

// withGitHub adds its set for a project that takes a dependency straight from there.
func withGitHub(needed bool, sets ...string) []string {
	if needed {
		return append(sets, "github")
	}
	return sets
}

func goRecipe(t tree) recipe {
	r := recipe{
		name: "go", about: "a Go module", tools: []string{"go"}, image: "golang:1",
		env: map[string]string{"GOPATH": home + "/go"}, checks: []check{{name: "test", run: "go test ./..."}},
		relies: t.among("go.work", "go.work.sum"),
	}
	if t.has("go.work") {
		r.about, r.workspace = "a Go workspace", true
		r.checks[0].run = "go test $(go list -m -f '{{.Path}}/...')"
	}
	if t.has("vendor/modules.txt") {
		r.relies = append(r.relies, "vendor")
	} else {
		r.sets, r.setup = []string{"go"}, []string{"go mod download"}
	}
	return r
}

func rustRecipe(t tree) recipe {
	r := recipe{
		name: "rust", about: "a Rust crate", tools: []string{"cargo"}, image: "rust:1",
		sets:  withGitHub(t.mentions("git+https://github.com/", "Cargo.lock") || t.mentions(`git = "https://github.com/`, "Cargo.toml"), "crates"),
		env:   map[string]string{"CARGO_HOME": home + "/.cargo", "CARGO_TARGET_DIR": home + "/target"},
		setup: []string{"cargo fetch", "rm Cargo.lock"}, checks: []check{{name: "test", run: "cargo test --offline"}},
		workspace: t.mentions("[workspace", "Cargo.toml"), alone: t.has("Cargo.lock"), relies: t.among("Cargo.lock"),
	}
	if r.alone {
		r.setup = []string{"cargo fetch --locked"}
	}
	if r.workspace {
		r.about, r.checks[0].run = "a Rust workspace", "cargo test --offline --workspace"
	}
	return r
}

// rehearsal runs a build on a copy of the workspace. Maven and Gradle fetch a plugin or a test runner only when
// they come to use it, so nothing less leaves all that a build with no network needs.
func rehearsal(commands ...string) []string {
	lines := append([]string{"# Only a real build fetches all that one needs, so build a copy.", `cp -R . "$HOME/copy"`, `cd "$HOME/copy"`}, commands...)
	return append(lines, `rm -rf "$HOME/copy"`)
}

func mavenRecipe(t tree) recipe {
	r := recipe{
		name: "maven", about: "a Maven project", tools: []string{"java", "mvn"}, image: "maven:3-eclipse-temurin-21", sets: []string{"maven"},
		env: map[string]string{"MAVEN_OPTS": "-Duser.home=" + home}, litter: []string{"target"},
		workspace: t.mentions("<modules>", "pom.xml"), alone: !t.mentions("<parent>", "pom.xml"),
	}
	mvn := "mvn --batch-mode"
	if t.has("mvnw") {
		mvn, r.tools, r.image = "sh mvnw --batch-mode", []string{"java"}, "eclipse-temurin:21"
	}
	r.setup = rehearsal(mvn + " --no-transfer-progress test -Dmaven.test.failure.ignore")
	r.checks = []check{{name: "test", run: mvn + " --offline test"}}
	return r
}

func gradleRecipe(t tree) recipe {
	top := t.has("settings.gradle", "settings.gradle.kts")
	r := recipe{
		name: "gradle", about: "a Gradle project", tools: []string{"java", "gradle"}, image: "gradle:jdk21", sets: []string{"gradle", "maven"},
		env: map[string]string{"GRADLE_USER_HOME": home + "/.gradle"}, litter: []string{"build", ".gradle"}, workspace: top, alone: top,
	}
	gradle := "gradle --no-daemon"
	if t.has("gradlew") {
		gradle, r.tools, r.image = "sh gradlew --no-daemon", []string{"java"}, "eclipse-temurin:21"
		r.sets = withGitHub(true, r.sets...) // the wrapper's download is redirected there
	}
	r.setup = rehearsal(gradle+" assemble", gradle+` test --continue || echo "The check will judge the tests."`)
	r.checks = []check{{name: "test", run: gradle + " --offline test"}}
	return r
}

func rubyRecipe(t tree) recipe {
	r := recipe{
		name: "ruby", about: "a Ruby project", tools: []string{"ruby", "bundle"}, image: "ruby:3",
		sets: withGitHub(t.mentions("remote: https://github.com/", "Gemfile.lock") || t.mentions("github:", "Gemfile"), "rubygems"),
		env:  map[string]string{"BUNDLE_PATH": home + "/gems"}, setup: []string{"bundle install", "rm Gemfile.lock"},
	}
	if r.relies = t.among("Gemfile.lock"); len(r.relies) > 0 {
		// A lock from another platform gains this one, which a frozen install would refuse.
		r.setup = []string{`cp Gemfile.lock "$HOME/Gemfile.lock"`, "bundle install", `mv "$HOME/Gemfile.lock" Gemfile.lock`}
	}
	switch {
	case t.has("spec") && t.mentions("rspec", "Gemfile", "Gemfile.lock"):
		r.checks = []check{{name: "test", run: "bundle exec rspec"}}
	case t.has("bin/rails"):
		r.checks = []check{{name: "test", run: "bundle exec rails test"}}
	case t.mentions("TestTask", "Rakefile"):
		r.checks = []check{{name: "test", run: "bundle exec rake test"}}
	case t.has("Rakefile"):
		r.checks = []check{{name: "test", run: "bundle exec rake"}}
	case t.has("test"):
		r.checks = []check{{name: "test", run: `bundle exec ruby -Ilib -Itest -e 'Dir["test/**/*.rb"].each { |file| require "./#{file}" }'`}}
	}
	return r
}

func makeRecipe(makefile string) recipe {
	r := recipe{name: "make", about: "a Makefile", tools: []string{"make"}, image: "gcc:14", checks: []check{{name: "build", run: "make"}}}
	for _, target := range []string{"check", "test"} {
		if regexp.MustCompile(`(?m)^(?:[\w./-]+ +)*` + target + `(?: +[\w./-]+)* *::?(?:[^=:]|$)`).MatchString(makefile) {
			r.checks = []check{{name: "test", run: "make " + target}}
		}
	}
	return r
}

// section returns the lines of one table of a TOML file, as tools write it.
func section(toml, name string) string {
	_, rest, _ := strings.Cut("\n"+toml, "\n["+name+"]")
	table, _, _ := strings.Cut(rest, "\n[")
	return table
}
