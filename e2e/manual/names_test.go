package manual

import (
	"bytes"
	"io/fs"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/config"
)

// source is the names in all of the project but its pages and this package.
type source struct {
	words, tests, targets map[string]bool
	// links are its mentions of pages.
	links []mention
}

var (
	testFunction = regexp.MustCompile(`\nfunc (Test\w+)`)
	makeTarget   = regexp.MustCompile(`(?m)^([\w-]+):`)
	pageName     = regexp.MustCompile(`docs/[a-z-]+\.md(#[\w-]+)?`)
)

func readSource(t *testing.T) source {
	s := source{words: map[string]bool{}, tests: map[string]bool{}, targets: map[string]bool{}}
	require.NoError(t, fs.WalkDir(project, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (slices.Contains([]string{".git", "bin", "dist", "docs", "e2e/manual"}, name) || entry.Name() == "node_modules"):
			return fs.SkipDir
		case !entry.Type().IsRegular() || path.Ext(name) == ".md":
			return nil
		}
		content, err := fs.ReadFile(project, name)
		s.add(name, content)
		return err
	}))
	// A page may mean the reader's project, for which the shop stands.
	shop, err := os.ReadFile("testdata/shop/Makefile")
	require.NoError(t, err)
	s.add("Makefile", shop)
	return s
}

func (s *source) add(name string, content []byte) {
	collect := func(into map[string]bool, pattern *regexp.Regexp) {
		for _, match := range pattern.FindAllSubmatch(content, -1) {
			into[string(match[1])] = true
		}
	}
	if strings.HasSuffix(name, "_test.go") || strings.HasPrefix(name, "e2e/") || strings.Contains(name, "/testdata/") {
		collect(s.tests, testFunction)
	} else {
		for _, link := range pageName.FindAll(content, -1) {
			s.links = append(s.links, mention{place(name), string(link)})
		}
	}
	if name == "Makefile" {
		collect(s.targets, makeTarget)
	}
	for word := range bytes.FieldsFuncSeq(content, outsideWord) {
		s.words[string(word)] = true
	}
}

func outsideWord(r rune) bool {
	return r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}

// hasTest takes the start of a name too, as go test does.
func (s source) hasTest(start string) bool {
	for word := range s.words {
		if strings.HasPrefix(word, start) {
			return true
		}
	}
	return false
}

var (
	variable    = regexp.MustCompile(`\bTRIPLANE_[A-Z_]*[A-Z]\b`)
	testName    = regexp.MustCompile(`\b(Test|Fuzz|Example)[A-Z]\w+`)
	makeCall    = regexp.MustCompile(`(?m)(?:^|&& |sudo |=\w+ )make ([a-z][\w-]*)`)
	fieldOrCode = regexp.MustCompile(`^(?:[a-z_]*\.)*([a-z0-9]+(?:_[a-z0-9]+)+)(?:$|: )`)
	projectPath = regexp.MustCompile(`^(cmd|deploy|e2e|examples|internal|pkg|schemas|services)/[\w./-]*$`)
)

// checkNames finds the variables, tests, targets, fields, codes and paths that a page names and the project lacks.
func checkNames(p page, s source) (faults []string) {
	shown := ""
	for _, b := range p.blocks {
		shown += b.text
		if b.treatment() == skipped || b.treatment() == elsewhere {
			faults = append(faults, s.checkCode(b.mention)...)
		}
	}
	for _, span := range p.spans {
		faults = append(faults, s.checkCode(span)...)
		if name := fieldOrCode.FindStringSubmatch(span.text); name != nil && !s.words[name[1]] && !strings.Contains(shown, name[1]) {
			faults = append(faults, span.fault("%s is not in the source", name[1]))
		}
		if projectPath.MatchString(span.text) {
			faults = append(faults, deadLinks(".", []mention{span})...)
		}
	}
	return faults
}

func (s source) checkCode(code mention) (faults []string) {
	for _, name := range variable.FindAllString(code.text, -1) {
		if !s.words[name] {
			faults = append(faults, code.fault("%s is not in the source", name))
		}
	}
	for _, name := range testName.FindAllString(code.text, -1) {
		if !s.hasTest(name) {
			faults = append(faults, code.fault("there is no test %s", name))
		}
	}
	for _, call := range makeCall.FindAllStringSubmatch(code.text, -1) {
		if !s.targets[call[1]] {
			faults = append(faults, code.fault("the Makefile has no target %s", call[1]))
		}
	}
	return faults
}

// undescribedConfig lists the fields of the config that no page has in its code.
func undescribedConfig(all []page) (missing []string) {
	described := map[string]bool{"": true, "-": true}
	for _, p := range all {
		code := slices.Clone(p.spans)
		for _, b := range p.blocks {
			code = append(code, b.mention)
		}
		for _, m := range code {
			for word := range strings.FieldsFuncSeq(m.text, outsideWord) {
				described[word] = true
			}
		}
	}
	var walk func(reflect.Type)
	walk = func(of reflect.Type) {
		switch of.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			walk(of.Elem())
		case reflect.Struct:
			for field := range of.Fields() {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				if !described[name] {
					missing = append(missing, of.Name()+"."+name)
				}
				if field.IsExported() {
					walk(field.Type)
				}
			}
		}
	}
	walk(reflect.TypeFor[config.Config]())
	return missing
}
