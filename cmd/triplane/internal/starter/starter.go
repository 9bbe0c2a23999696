// Package starter drafts a first job file for a project.
//
// The project may be one that nobody trusts. So it is only read, within its own folder, and no program is run there.
package starter

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/schemas"
)

// Print is the Name of a job that is to be printed, with no file written.
const Print = "-"

// These lie beside the job file.
const (
	schemaFile = ".triplane/job.schema.json"
	configFile = ".triplane/config.yaml"
	ignoreFile = ".triplane/.gitignore"
)

// Request says what to draft.
type Request struct {
	// Dir is the project, or a folder in it. The job file goes there, under Name.
	Dir, Name string
	// Image is one that the user chose, if any.
	Image string
	// Local is set if the job will run on this machine, under Config.
	Local  bool
	Config *config.Config
}

// Draft is a job, and the files that go with it.
type Draft struct {
	// About says in words what was found.
	About string `json:"about"`
	Job   string `json:"job"`
	// File is the job's path, and Source that of the folder which it runs on. Config is set if the job needs one.
	File     string   `json:"file,omitempty"`
	Source   string   `json:"source"`
	Config   string   `json:"config,omitempty"`
	Warnings []string `json:"warnings,omitempty"`

	dir   string
	files []file
}

// Plan looks at a project and at this machine's tools. It writes nothing.
func Plan(ctx context.Context, r Request) (*Draft, error) {
	if r.Name != filepath.Base(r.Name) || !filepath.IsLocal(r.Name) || r.Name == "." {
		return nil, fmt.Errorf("%q is not the name of a file: the job goes into the project's folder, which is the argument", r.Name)
	}
	if strings.EqualFold(filepath.Ext(r.Name), ".json") {
		return nil, fmt.Errorf("the job is written as YAML, for its comments, and %s would not be JSON: end the name in .yaml", r.Name)
	}
	p, err := findProject(r.Dir)
	if err != nil {
		return nil, err
	}
	d := &Draft{dir: r.Dir, Source: filepath.Join(r.Dir, p.up)}
	if len(p.recipes) == 0 && len(p.inner) > 0 {
		d.warn("there are projects in %s: for a job with setup and checks, run `triplane new` on one", strings.Join(p.inner, ", "))
	}
	if layer.Within(homeFolder(), p.root) {
		d.warn("the job copies all of your home into its sandbox, with any keys in it: run `triplane new` in a project's folder")
	}
	j := job{project: p, Image: r.Image, Schema: r.Name != Print}
	folders, err := d.equip(ctx, r, &j)
	if err != nil {
		return nil, err
	}
	if len(folders) > 0 && r.Name != Print && r.Config.Path == "" {
		j.Config = configFile
	}
	d.About = j.about()
	if d.Job, err = j.render(); err != nil {
		return nil, err
	}
	if _, err := contract.Parse("", []byte(d.Job)); err != nil {
		return nil, fmt.Errorf("the job would not be valid: %w", err)
	}
	if err := d.warnOfLitter(ctx, j.project); err != nil {
		return nil, err
	}
	d.addFiles(r, j, folders)
	return d, nil
}

func (d *Draft) warn(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}

// equip finds the job its tools: in the image that was chosen, on this machine, or else in the first recipe's usual
// image. It returns the folders of this machine that the sandbox must be shown.
func (d *Draft) equip(ctx context.Context, r Request, j *job) (folders []string, err error) {
	if len(j.recipes) == 0 || cmp.Or(r.Image, r.Config.Images.Default, contract.HostImage) != contract.HostImage {
		return nil, nil
	}
	first := j.recipes[0]
	if !r.Local {
		d.warn("the job expects its tools on the executor: if they are not there, give an image, such as --image %s", first.image)
		return nil, nil
	}
	m, err := thisMachine(r.Config.HostImage.Folders)
	if err != nil {
		return nil, err
	}
	var usable []recipe
	for _, recipe := range j.recipes {
		needed, lacking := m.foldersFor(ctx, recipe.tools)
		if lacking == "" {
			usable, folders = append(usable, recipe), append(folders, needed...)
			continue
		}
		d.warn("this machine has no %s that a sandbox can use, which %s needs", lacking, recipe.about)
	}
	if len(usable) == 0 {
		usable, j.Image = j.recipes[:1], first.image
		d.warn("the job runs in the image %s, which the first run pulls", first.image)
	}
	if len(usable) < len(j.recipes) {
		d.warn("the job leaves out what it has no tools for: to cover all, give an --image that has them")
	}
	j.recipes = usable
	return slices.Compact(slices.Sorted(slices.Values(folders))), nil
}

func (d *Draft) addFiles(r Request, j job, folders []string) {
	if r.Name != Print {
		d.File = filepath.Join(r.Dir, r.Name)
		d.files = []file{{r.Name, d.Job}, {schemaFile, schemas.Job}}
	}
	switch {
	case len(folders) == 0:
	case j.Config == "":
		d.warn("the sandbox does not see your tools: in %s, add to host_image.folders: %s", cmp.Or(r.Config.Path, "a --config"), strings.Join(folders, ", "))
	default:
		d.Config = filepath.Join(r.Dir, configFile)
		d.files = append(d.files, file{configFile, renderConfig(folders)}, file{ignoreFile, filepath.Base(configFile) + "\n"})
	}
}
