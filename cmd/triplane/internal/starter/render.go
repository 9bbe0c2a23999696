package starter

import (
	"cmp"
	_ "embed" // for the job's layout
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"unicode"

	"github.com/triplane-run/triplane/pkg/contract"
)

//go:embed job.yaml.tmpl
var layout string

// job is what the file is written from.
type job struct {
	project
	Image string
	// Schema is set if the schema will lie beside the file.
	Schema bool
	// Config is the config that will lie beside it, if any.
	Config string
}

// command is one entry of setup, steps or checks.
type command struct {
	Name     string
	Lines    []string
	Sets     []string
	Optional bool
}

func (j job) about() string {
	var kinds []string
	for _, r := range j.recipes {
		kinds = append(kinds, r.about)
	}
	return cmp.Or(strings.Join(kinds, "; "), "a folder with no build files that it knows")
}

func (j job) render() (string, error) {
	page := struct {
		job
		SchemaFile, Name, Source, Cwd, UsualImage string
		Env                                       map[string]string
		Sets, Include                             []string
		Setup, Checks                             []command
		Work                                      []string
	}{job: j, SchemaFile: schemaFile, Name: nameOf(j.root), Source: j.up, Cwd: j.down, UsualImage: "debian:stable", Env: map[string]string{}}
	for i, r := range j.recipes {
		if i == 0 {
			page.UsualImage = r.image
		}
		maps.Copy(page.Env, r.env)
		page.Include = append(page.Include, r.relies...)
		page.Sets, page.Work = append(page.Sets, r.sets...), append(page.Work, r.enter)
		if len(r.setup) > 0 {
			page.Setup = append(page.Setup, command{Name: r.name + "-deps", Lines: r.setup, Sets: r.sets})
		}
		for _, c := range r.checks {
			if len(j.recipes) > 1 {
				c.name = r.name + "-" + c.name
			}
			page.Checks = append(page.Checks, command{Name: c.name, Lines: []string{r.enter, c.run}, Optional: c.optional})
		}
	}
	page.Sets = slices.Compact(slices.Sorted(slices.Values(page.Sets)))
	page.Work = append(page.Work, `echo "Put your command here, such as a script or a coding agent."`)

	t, err := template.New("job").Funcs(template.FuncMap{"quote": strconv.Quote, "script": script, "sets": sets, "join": strings.Join}).Parse(layout)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = t.Execute(&text, page)
	return text.String(), err
}

// nameOf makes a job's name of a folder's, which may be any bytes.
func nameOf(dir string) string {
	printable := strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return -1
		}
		return r
	}, filepath.Base(dir))
	return cmp.Or(strings.TrimSpace(fmt.Sprintf("%.32s", printable)), "job")
}

// script writes the value of an entry's run. Several lines stop at the first that fails.
func script(lines []string) string {
	lines = slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return line == "" })
	if len(lines) > 1 {
		lines = slices.Insert(lines, 0, "set -e")
	} else if !strings.Contains(lines[0], ": ") && !strings.Contains(lines[0], " #") {
		return lines[0]
	}
	return "|\n      " + strings.Join(lines, "\n      ")
}

func sets(names []string) string {
	return "[" + contract.SetPrefix + strings.Join(names, ", "+contract.SetPrefix) + "]"
}

func renderConfig(folders []string) string {
	text := "# A sandbox sees only this machine's system folders. Under this config it also reads these, so keep secrets out of them.\n" +
		"host_image:\n  folders:\n"
	for _, folder := range folders {
		text += "    - " + strconv.Quote(folder) + "\n"
	}
	return text
}
