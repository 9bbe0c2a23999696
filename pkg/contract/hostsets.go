package contract

// This file holds what each host set stands for. A change here reaches only jobs that are accepted after it.

// HostSet is what a package ecosystem's tools need to download, and no way to publish.
type HostSet struct {
	// Name follows SetPrefix in a list of network rules.
	Name string
	// About says which tools the set serves.
	About string
	// Allow is what the set stands for in an allow list, and in a step's network.
	Allow []NetworkRule
}

// sharedStorage serves anybody's files, so a set has only its own paths there, in a deny list too.
const sharedStorage = "storage.googleapis.com"

// HostSets lists the sets of this release, in the order of their names.
func HostSets() []HostSet {
	get := func(host string, paths ...string) NetworkRule {
		return NetworkRule{Host: host, Ports: []uint16{443}, Methods: []string{"GET", "HEAD"}, Paths: paths}
	}
	// A query is a POST that changes nothing.
	query := func(host string, paths ...string) NetworkRule {
		return NetworkRule{Host: host, Ports: []uint16{443}, Methods: []string{"POST"}, Paths: paths}
	}
	// A distribution signs its packages, and so its images may fetch them over plain HTTP.
	mirror := func(host string) NetworkRule {
		return NetworkRule{Host: host, Methods: []string{"GET", "HEAD"}}
	}
	set := func(name, about string, allow ...NetworkRule) HostSet { return HostSet{name, about, allow} }
	const audit = "/-/npm/v1/security/**"
	return []HostSet{
		set("alpine", "apk", mirror("dl-cdn.alpinelinux.org")),
		set("composer", "Packagist's index; the packages themselves need set:github", get("repo.packagist.org")),
		set("conda", "conda and mamba", get("conda.anaconda.org"), get("repo.anaconda.com")),
		set("crates", "cargo", get("index.crates.io"), get("static.crates.io")),
		set("debian", "apt on Debian", mirror("deb.debian.org"), mirror("security.debian.org")),
		set("github", "clones, archives, releases and raw files of any repository on GitHub",
			get("github.com"), query("github.com", "/*/*/git-upload-pack"), get("api.github.com", "/repos/**"),
			get("codeload.github.com"), get("raw.githubusercontent.com"),
			get("objects.githubusercontent.com"), get("release-assets.githubusercontent.com")),
		set("go", "Go modules and toolchains, through the public proxy",
			get("proxy.golang.org"), get("sum.golang.org"), get(sharedStorage, "/proxy-golang-org-prod/**")),
		set("gradle", "Gradle's plugins; libraries need set:maven, and the wrapper's download set:github",
			get("plugins.gradle.org"), get("plugins-artifacts.gradle.org"), get("services.gradle.org")),
		set("maven", "Maven Central", get("repo.maven.apache.org"), get("repo1.maven.org")),
		set("npm", "npm, pnpm, yarn and bun",
			get("registry.npmjs.org"), query("registry.npmjs.org", audit),
			get("registry.yarnpkg.com"), query("registry.yarnpkg.com", audit), get("repo.yarnpkg.com")),
		set("nuget", "dotnet restore", get("api.nuget.org"), get("globalcdn.nuget.org")),
		set("pypi", "pip, uv and poetry", get("pypi.org"), get("files.pythonhosted.org")),
		set("rubygems", "gem and bundler", get("rubygems.org"), get("index.rubygems.org")),
		set("ubuntu", "apt on Ubuntu", mirror("archive.ubuntu.com"), mirror("security.ubuntu.com"), mirror("ports.ubuntu.com")),
	}
}
