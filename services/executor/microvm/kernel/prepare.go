package kernel

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
)

// Source is where a kernel comes from.
type Source struct {
	// Paths are Debian packages, or folders with boot/ and lib/modules/. They are read as if installed together.
	Paths []string
	// Release chooses the kernel, and is needed only if there are several.
	Release string
}

// UnfitError says that the fault lies with the source or the folder that Prepare was given.
type UnfitError struct{ error }

func (e UnfitError) Unwrap() error { return e.error }

// prepared is the content of a kernel's folder.
type prepared struct {
	manifest         Manifest
	image, initramfs []byte
}

// Prepare writes a kernel into a folder. Whoever opens the folder gets all of the new one or all of the old.
func Prepare(ctx context.Context, dir string, source Source) (Manifest, error) {
	p, err := source.prepare(ctx)
	if ctx.Err() != nil {
		return Manifest{}, ctx.Err()
	} else if err != nil {
		return Manifest{}, UnfitError{err}
	}
	return p.manifest, p.save(dir)
}

func (s Source) prepare(ctx context.Context) (*prepared, error) {
	t := &tree{files: map[string]func() ([]byte, error){}}
	defer t.close()
	for _, path := range s.Paths {
		if err := t.add(ctx, path); err != nil {
			return nil, err
		}
	}
	release, err := s.choose(t.releases())
	if err != nil {
		return nil, err
	}
	p, err := assemble(t, release)
	if err != nil {
		return nil, fmt.Errorf("the kernel %s: %w", release, err)
	}
	return p, nil
}

func (s Source) choose(releases []string) (string, error) {
	where, all := strings.Join(s.Paths, ", "), strings.Join(releases, ", ")
	switch {
	case len(releases) == 0:
		return "", fmt.Errorf("there is no boot/vmlinuz-RELEASE in %s: a package such as linux-image-cloud-amd64 only depends on the one with the kernel, which has a version in its name", where)
	case slices.Contains(releases, s.Release):
		return s.Release, nil
	case s.Release != "":
		return "", fmt.Errorf("there is no kernel %s in %s, only %s", s.Release, where, all)
	case len(releases) > 1:
		return "", fmt.Errorf("there are several kernels in %s: choose one of %s with --release", where, all)
	}
	return releases[0], nil
}

func assemble(t *tree, release string) (*prepared, error) {
	image, err := t.ofRelease(release, "vmlinuz")
	if err != nil {
		return nil, err
	}
	image, pvh, err := fastest(image)
	if err != nil {
		return nil, err
	}
	text, err := t.ofRelease(release, "config")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("its configuration, %sconfig-%s, is missing: %s", bootFolder, release, morePackages)
	} else if err != nil {
		return nil, err
	}
	config := configuration(strings.Split(string(text), "\n"))
	modules, err := gather(t, release)
	if err != nil {
		return nil, err
	}
	if err := refuseLacking(config, modules); err != nil {
		return nil, err
	}

	manifest := Manifest{Format: format, Release: release, Image: events.BlobOf(image), PVH: pvh, Modules: []string{}}
	manifest.BuiltIn = slices.DeleteFunc(slices.Clone(neededModules), func(name string) bool { return !modules.builtIn[name] })
	for _, m := range modules.ordered {
		manifest.Modules = append(manifest.Modules, m.name)
	}
	initramfs, err := initramfsOf(modules.ordered, manifest.BuiltIn)
	manifest.Initramfs = events.BlobOf(initramfs)
	return &prepared{manifest, image, initramfs}, err
}

const (
	anotherKernel = "take another, such as Debian's cloud kernel"
	morePackages  = "if the distribution has more packages for this kernel, such as Ubuntu's linux-modules and linux-modules-extra, name those too"
)

// signedOnly are the options with which a kernel refuses a module that has no signature.
var signedOnly = []string{"MODULE_SIG_FORCE", "LOCK_DOWN_KERNEL_FORCE_INTEGRITY", "LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY"}

// refuseLacking names all that a kernel lacks at once.
func refuseLacking(config configuration, modules *catalogue) error {
	var lacks []error
	if unset := slices.DeleteFunc(slices.Clone(neededOptions), config.has); len(unset) > 0 {
		lacks = append(lacks, fmt.Errorf("it was built without CONFIG_%s: %s", strings.Join(unset, ", CONFIG_"), anotherKernel))
	}
	if len(modules.lacking) > 0 {
		lacks = append(lacks, fmt.Errorf("it lacks the modules %s: %s", strings.Join(modules.lacking, ", "), morePackages))
	}
	if at := slices.IndexFunc(signedOnly, config.has); at >= 0 && len(modules.ordered) > 0 {
		lacks = append(lacks, fmt.Errorf("it loads only signed modules (CONFIG_%s), and a guest boots without the keys: %s", signedOnly[at], anotherKernel))
	}
	return errors.Join(lacks...)
}

// configuration is the lines of the file by which a kernel was built.
type configuration []string

func (c configuration) has(option string) bool { return slices.Contains(c, "CONFIG_"+option+"=y") }
