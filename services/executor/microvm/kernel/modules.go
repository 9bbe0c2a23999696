package kernel

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

type module struct {
	name    string
	content []byte
	// first are the modules to load before it.
	first []string
}

// catalogue is the modules of one kernel, and does the work of depmod, whose output is in no package.
type catalogue struct {
	tree    *tree
	release string
	paths   map[string]string
	builtIn map[string]bool

	seen map[string]bool
	// ordered has each module after those that it depends on.
	ordered []module
	// lacking are neither modules nor built in.
	lacking []string
}

// gather finds the modules that a guest needs.
func gather(t *tree, release string) (*catalogue, error) {
	c := &catalogue{tree: t, release: release, paths: map[string]string{}, builtIn: map[string]bool{}, seen: map[string]bool{}}
	folder := modulesFolder + release + "/"
	for _, file := range slices.Sorted(maps.Keys(t.files)) {
		if name, ok := moduleName(file); ok && strings.HasPrefix(file, folder) {
			c.paths[name] = file
		}
	}
	list, err := t.read(folder + "modules.builtin")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for file := range strings.FieldsSeq(string(list)) {
		name, _ := moduleName(file)
		c.builtIn[name] = true
	}
	for _, name := range neededModules {
		if err := c.want(name); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// moduleName gives crc32c_intel for arch/crc32c-intel.ko.xz.
func moduleName(file string) (string, bool) {
	name, suffix, _ := strings.Cut(path.Base(file), ".")
	return canonical(name), slices.Contains([]string{"ko", "ko.gz", "ko.xz", "ko.zst"}, suffix)
}

func canonical(name string) string { return strings.ReplaceAll(name, "-", "_") }

// want adds a module, after all that it depends on.
func (c *catalogue) want(name string) error {
	if c.seen[name] || c.builtIn[name] {
		return nil
	}
	c.seen[name] = true
	file, ok := c.paths[name]
	if !ok {
		c.lacking = append(c.lacking, name)
		return nil
	}
	content, err := c.tree.read(file)
	if err != nil {
		return err
	}
	info, err := readModuleInfo(content)
	if err != nil {
		return fmt.Errorf("%s is no kernel module: %w", file, err)
	}
	if info.release != c.release {
		return fmt.Errorf("%s was built for the kernel %q, and not for %s", file, info.release, c.release)
	}
	m := module{name: name, content: content}
	for _, other := range slices.Concat(info.depends, c.providers(info.prefers)) {
		if err := c.want(other); err != nil {
			return err
		}
		// One that is not in order yet is built in, or itself waits for this one.
		if slices.ContainsFunc(c.ordered, func(m module) bool { return m.name == other }) {
			m.first = append(m.first, other)
		}
	}
	c.ordered = append(c.ordered, m)
	return nil
}

// providers returns those soft dependencies that there are. One may name an algorithm, such as crc32c, and
// of the modules for that, the generic one works on any processor.
func (c *catalogue) providers(names []string) (found []string) {
	for _, name := range names {
		for _, provider := range []string{name, name + "_generic"} {
			if c.paths[provider] != "" {
				found = append(found, provider)
			}
		}
	}
	return found
}

// moduleInfo is what a module says of itself.
type moduleInfo struct {
	release string
	// depends have symbols that it uses, and prefers are to be loaded before it if they exist.
	depends, prefers []string
}

func readModuleInfo(content []byte) (moduleInfo, error) {
	file, err := elf.NewFile(bytes.NewReader(content))
	if err != nil {
		return moduleInfo{}, err
	}
	section := file.Section(".modinfo")
	if section == nil {
		return moduleInfo{}, errors.New("it has no section .modinfo")
	}
	text, err := io.ReadAll(io.LimitReader(section.Open(), maxFile)) // a compressed section may claim any size
	return parseModuleInfo(string(text)), err
}

func parseModuleInfo(text string) (info moduleInfo) {
	for field := range strings.SplitSeq(text, "\x00") {
		switch key, value, _ := strings.Cut(field, "="); key {
		case "vermagic":
			info.release, _, _ = strings.Cut(value, " ")
		case "depends":
			info.depends = append(info.depends, strings.FieldsFunc(canonical(value), func(r rune) bool { return r == ',' })...)
		case "softdep":
			_, before, _ := strings.Cut(value, "pre:")
			before, _, _ = strings.Cut(before, "post:")
			info.prefers = append(info.prefers, strings.Fields(canonical(before))...)
		}
	}
	return info
}
