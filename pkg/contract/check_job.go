package contract

import (
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"
)

// job checks each field of a job on its own.
func (c *checker) job(j *Job) {
	c.line("name", j.Name)
	c.optionalName("contract", j.ContractName)
	if j.Contract != nil {
		c.contract(j.Contract)
	}
	eachEntry(c, "input", &j.Input, func(field, name, value string) {
		c.name(field, name)
		c.text(field, value, maxValue)
	})
	distinctVariables(c, "input", j.Input)
	if j.Source != nil {
		c.source(j.Source)
	}
	eachEntry(c, "files", &j.Files, func(field, name string, file File) {
		c.fileName(field, name, j.Files)
		c.file(field, file)
	})
	c.image("image", j.Image)
	c.env("env", &j.Env)
	c.steps(j)
	c.setupCache(j.SetupCache)
	each(c, "artifacts", &j.Artifacts, c.fileGlob)
	c.scope("scope", j.Scope)
	if j.Promote != nil {
		c.name("promote.action", j.Promote.Action)
	}
	c.sandbox(j)
	c.line("idempotency_key", j.IdempotencyKey)
	if j.IdempotencyKey == "" && c.positions.Has("idempotency_key") {
		c.report("idempotency_key", "is empty", "give a key, or remove it")
	}
	between(c, "timeout", j.Timeout, 0, maxDuration)
	c.labels("labels", &j.Labels)
	c.labels("identifiers", &j.Identifiers)
}

func (c *checker) labels(field string, labels *map[string]string) {
	c.count(field, len(*labels), maxLabels)
	eachEntry(c, field, labels, func(field, name, value string) {
		c.word(field, name, "-_./")
		c.line(field, value)
	})
}

func (c *checker) env(field string, env *map[string]string) {
	eachEntry(c, field, env, func(field, name, value string) {
		switch {
		case !madeOf(name, alphanumeric+"_") || isDigits(name[:1]) || len(name) > maxLine:
			c.report(field, "is not a valid variable name", "use the letters a-z and A-Z, digits and _, and do not start with a digit")
		case strings.HasPrefix(name, "TRIPLANE_"):
			c.report(field, "names that start with TRIPLANE_ are reserved", "choose another name")
		case strings.HasPrefix(name, inputPrefix):
			c.report(field, "names that start with INPUT_ are reserved", "give the value under input")
		}
		c.text(field, value, maxValue)
	})
}

func (c *checker) image(field, image string) {
	if !c.given(field, image) {
		return
	}
	c.line(field, image)
	name, digest, pinned := strings.Cut(image, "@")
	if !madeOf(name, alphanumeric+"-_./:[]") || name[0] == '-' || strings.Contains(name, "//") || pinned && !isDigest(digest) {
		c.report(field, quote(image)+" is not an image", "write host, or a reference like node:24 or node@sha256:...")
	}
}

func (c *checker) scope(field string, s *Scope) {
	if s == nil {
		return
	}
	notEmpty(c, field+".paths", s.Paths, "any file")
	each(c, field+".paths", &s.Paths, c.fileGlob)
	each(c, field+".exclude", &s.Exclude, c.excludedGlob)
	setting(c, field+".max_files", s.MaxFiles, 1, maxCount)
	setting(c, field+".max_lines", s.MaxLines, 1, maxCount)
	if s.Paths == nil && s.Exclude == nil && s.MaxFiles == 0 && s.MaxLines == 0 && c.sound(field) {
		c.report(field, "bounds nothing", "give paths, exclude, max_files or max_lines")
	}
}

func (c *checker) source(s *Source) {
	c.gitLocation("source.git", s.Git)
	c.localPath("source.dir", s.Dir)
	c.digest("source.archive", s.Archive)
	c.digest("source.pack", s.Pack)
	each(c, "source.include", &s.Include, c.fileGlob)
	if s.Depth != nil {
		between(c, "source.depth", *s.Depth, 0, maxCount)
	}
	c.line("source.commit", s.Commit)
	if c.given("source.commit", s.Commit) && (s.Commit == "" || s.Commit[0] == '-' || strings.ContainsAny(s.Commit, " :")) {
		c.report("source.commit", quote(s.Commit)+" is not a commit, branch or tag", "name one, or remove it to use HEAD")
	}

	switch ways := countTrue(s.Git != "", s.Dir != "", s.Archive != "" || s.Pack != ""); {
	case !c.sound("source"):
	case ways != 1:
		c.report("source", "must come from exactly one place", "give git or dir")
	case s.Pack != "" && (!madeOf(s.Commit, lowerHex) || len(s.Commit) != 40 && len(s.Commit) != 64):
		c.report("source.commit", "a pack needs the full id of its commit", "give all 40 or 64 hex digits")
	case s.Commit != "" && s.Git == "" && s.Pack == "":
		c.report("source.commit", "a folder is taken as it is now", "remove commit, or use git in place of dir")
	case s.Include != nil && s.Dir == "" && s.Archive == "":
		c.report("source.include", "a commit has no ignored files to include", "remove include, or use dir in place of git")
	}
}

func (c *checker) gitLocation(field, location string) {
	if u, err := url.Parse(location); err == nil {
		if _, hasPassword := u.User.Password(); hasPassword {
			c.report(field, "the URL holds a password, which would be stored with the job", "remove it, and have the operator configure a credential")
		}
	}
	c.localPath(field, location)
	// git would read the first as an option, and run a program for the second.
	helper, _, found := strings.Cut(location, "::")
	if strings.HasPrefix(location, "-") || found && madeOf(helper, alphanumeric+"+-.") {
		c.report(field, quote(location)+" is not a repository", "give a URL, or a path that starts with ./")
	}
}

func (c *checker) fileName(field, name string, all map[string]File) {
	const longestPart = 255
	c.line(field, name)
	tooLong := func(part string) bool { return len(part) > longestPart }
	if !fs.ValidPath(name) || name == "." || strings.Contains(name, `\`) || slices.ContainsFunc(strings.Split(name, "/"), tooLong) {
		c.report(field, "is not a plain relative path", `name the file like data/feed.csv, with no leading /, "." or ".."`)
	}
	if !c.sound(field) {
		return
	}
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		if _, taken := all[folder]; taken {
			c.report(field, "lies under "+quote(folder)+", which is a file too", "rename one of them")
		}
	}
}

func (c *checker) file(field string, f File) {
	c.localPath(field+".path", f.Path)
	c.digest(field+".blob", f.Blob)
	c.path(field+".s3", f.S3)
	c.line(field+".version", f.Version)
	c.digest(field+".digest", f.Digest)
	switch bucket, key := f.Object(); {
	case f.S3 == "":
		if f.Version+f.Digest != "" && c.sound(field) {
			c.report(field, "only a file in S3 has a version or a digest", "remove them")
		}
	case !strings.HasPrefix(f.S3, "s3://") || bucket == "" || key == "":
		c.report(field+".s3", quote(f.S3)+" is not an S3 URL", "write it like s3://bucket/key")
	case !fs.ValidPath(key) || key == "." || strings.Contains(key, `\`):
		// Some servers would tidy the key into one outside the operator's prefix.
		c.report(field+".s3", quote(key)+" is not a plain key", `name one object, with no "..", "//" or "\"`)
	}
	if countTrue(f.Path != "", f.Blob != "", f.S3 != "") != 1 && c.sound(field) {
		c.report(field, "must come from exactly one place", "give path, blob or s3")
	}
}

func countTrue(conditions ...bool) int {
	n := 0
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}
