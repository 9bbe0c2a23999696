//go:build linux && (amd64 || arm64)

package warden

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
)

// list holds a command to the programs that it may start. Each is judged twice. Before, by its name, so that
// the caller gets an error; but another thread could change what the name means. After, by what was loaded.
type list struct {
	files   []fs.FileInfo
	folders []string
}

func newList(allowed []string) *list {
	l := &list{}
	for _, p := range allowed {
		if info, err := os.Stat(p); err == nil && !info.IsDir() {
			l.files = append(l.files, info)
		} else if folder, err := filepath.EvalSymlinks(p); err == nil {
			l.folders = append(l.folders, folder)
		}
	}
	return l
}

// allowsRunning judges the program that a process has loaded, and has not yet begun.
func (l *list) allowsRunning(pid int) bool {
	program, err := open(fmt.Sprint("/proc/", pid, "/exe"))
	if err != nil {
		return false
	}
	defer program.Close()
	return l.has(program)
}

// forbids judges the file that a call would execute, and its interpreters. The kernel has its own answer for
// one that cannot be found.
func (l *list) forbids(thread int, call *registers) bool {
	var name string
	switch call.number() {
	case unix.SYS_EXECVE:
		name = locate(thread, unix.AT_FDCWD, peek(thread, *call.arg(0)))
	case unix.SYS_EXECVEAT:
		name = locate(thread, int32(*call.arg(0)), peek(thread, *call.arg(1)))
	default:
		return false
	}
	const deepest = 6 // as far as the kernel follows scripts
	for range deepest {
		program, err := open(name)
		if err != nil {
			return false
		}
		listed, next := l.has(program), interpreter(program)
		program.Close()
		if !listed || next == "" {
			return !listed
		}
		name = locate(thread, unix.AT_FDCWD, next)
	}
	return false
}

func (l *list) has(program *os.File) bool {
	info, err := program.Stat()
	if err != nil {
		return false
	}
	if slices.ContainsFunc(l.files, func(file fs.FileInfo) bool { return os.SameFile(file, info) }) {
		return true
	}
	at, err := os.Readlink(descriptor(program))
	return err == nil && slices.ContainsFunc(l.folders, func(folder string) bool { return layer.Within(at, folder) })
}

// open names a file without reading it, which for a pipe or a device could block.
func open(name string) (*os.File, error) {
	fd, err := unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func descriptor(file *os.File) string { return fmt.Sprint("/proc/self/fd/", file.Fd()) }

// interpreter returns the program that a script names in its first line, or nothing.
func interpreter(program *os.File) string {
	if info, err := program.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	script, err := os.Open(descriptor(program))
	if err != nil {
		return ""
	}
	defer script.Close()
	var head [256]byte
	size, _ := script.Read(head[:])
	return shebang(string(head[:size]))
}

// shebang reads a first line as a kernel does, to which only spaces and tabs are blank.
func shebang(head string) string {
	line, isScript := strings.CutPrefix(head, "#!")
	if !isScript {
		return ""
	}
	name := strings.TrimLeft(line, " \t")
	if end := strings.IndexAny(name, " \t\n\x00"); end >= 0 {
		return name[:end]
	}
	return name
}

// locate turns a name that a thread gave, from one of its descriptors, into one that means the same to the warden.
func locate(thread int, dir int32, name string) string {
	own := fmt.Sprint("/proc/", thread)
	for prefix, meaning := range map[string]string{"/proc/self/": own + "/", "/dev/fd/": own + "/fd/"} {
		if rest, found := strings.CutPrefix(name, prefix); found {
			return meaning + rest
		}
	}
	switch {
	case path.IsAbs(name), name == "" && dir == unix.AT_FDCWD:
		return name
	case dir == unix.AT_FDCWD:
		return own + "/cwd/" + name
	}
	return strings.TrimSuffix(fmt.Sprint(own, "/fd/", dir, "/", name), "/")
}

// peek returns the path at an address in a thread's memory, or nothing if there is none.
func peek(thread int, address uint64) string {
	var name []byte
	for len(name) < unix.PathMax {
		// Up to the next whole word, so as not to cross into a page that may be absent.
		at := uintptr(address) + uintptr(len(name))
		word := make([]byte, unix.SizeofPtr-at%unix.SizeofPtr)
		if _, err := unix.PtracePeekData(thread, at, word); err != nil {
			return ""
		}
		if end := bytes.IndexByte(word, 0); end >= 0 {
			return string(append(name, word[:end]...))
		}
		name = append(name, word...)
	}
	return ""
}
