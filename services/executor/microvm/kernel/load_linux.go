package kernel

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// LoadModules is for a guest's init, while the initramfs is its root. It loads modules and what they depend on,
// unless they are built in or loaded already. Nothing need be mounted.
func LoadModules(names ...string) error {
	for _, name := range names {
		if !slices.Contains(neededModules, name) {
			return fmt.Errorf("no kernel is prepared with the module %s", name)
		}
		if err := load(name); err != nil {
			return err
		}
	}
	return nil
}

// load deletes a module's file, which frees its memory and marks it as loaded.
func load(name string) error {
	path := "/" + moduleFolder + "/" + name
	first, err := os.ReadFile(path + firstSuffix)
	if err != nil {
		return err
	}
	module, err := os.Open(path + moduleSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer module.Close()
	for other := range strings.FieldsSeq(string(first)) {
		if err := load(other); err != nil {
			return err
		}
	}
	if err := unix.FinitModule(int(module.Fd()), "", 0); err != nil {
		return fmt.Errorf("loading the module %s: %w", name, err)
	}
	return os.Remove(module.Name())
}
