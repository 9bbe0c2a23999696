package kernel

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"strings"
)

// The initramfs has two files for a module: itself, and the names of those to load first. For one that is
// built in, it has only the second.
const (
	moduleFolder = "modules"
	moduleSuffix = ".ko"
	firstSuffix  = ".first"
)

func initramfsOf(modules []module, builtIn []string) ([]byte, error) {
	var initramfs bytes.Buffer
	a := archive{w: &initramfs}
	// Linux opens the console for init, and a Go program that finds itself without one opens /dev/null.
	a.folder("dev")
	a.device("dev/console", 0o600, 5, 1)
	a.device("dev/null", 0o666, 1, 3)
	a.folder(moduleFolder)
	add := func(name string, content []byte) {
		a.file(moduleFolder+"/"+name, 0o644, bytes.NewReader(content), int64(len(content)))
	}
	for _, m := range modules {
		add(m.name+moduleSuffix, lighten(m.content))
		add(m.name+firstSuffix, []byte(strings.Join(m.first, " ")))
	}
	for _, name := range builtIn {
		add(name+firstSuffix, nil)
	}
	err := a.close()
	return initramfs.Bytes(), err
}

// lighten takes from a module what is slow to load and of no use to a guest: the signature, as the manifest's
// digest vouches for it, and the types for BPF, for which the kernel would first parse all its own.
func lighten(module []byte) []byte {
	// A signature is followed by 12 bytes that end in its size, and by this mark.
	if signed, ok := bytes.CutSuffix(module, []byte("~Module signature appended~\n")); ok && len(signed) >= 12 {
		module = signed[:max(0, int64(len(signed))-12-int64(binary.BigEndian.Uint32(signed[len(signed)-4:])))]
	}
	file, err := elf.NewFile(bytes.NewReader(module))
	if err != nil || file.Section(".shstrtab") == nil {
		return module
	}
	// The kernel finds the types by their section's name.
	names := file.Section(".shstrtab")
	text, _ := io.ReadAll(io.NewSectionReader(bytes.NewReader(module), int64(names.Offset), int64(names.FileSize))) // memory reads without fail
	if at := bytes.Index(text, []byte(".BTF\x00")); at >= 0 {
		copy(module[names.Offset+uint64(at):], ".btf")
	}
	return module
}
