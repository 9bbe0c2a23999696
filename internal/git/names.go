package git

import (
	"bytes"
	"fmt"
	"strings"
)

// EmptyTree is the id of the tree that holds nothing.
const EmptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

const sha256Length = 64

// IsID reports whether s is a full SHA-1 object id.
func IsID(s string) bool { return len(s) == len(EmptyTree) && isHex(s) }

func isHex(s string) bool { return s != "" && strings.Trim(s, "0123456789abcdef") == "" }

// ValidRef reports whether name can be a branch or a tag, and cannot be taken for an option.
func ValidRef(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || len(part) > maxName || part[0] == '.' || strings.HasSuffix(part, ".lock") {
			return false
		}
	}
	return name[0] != '-' && len(name) <= maxName*4 && !strings.HasSuffix(name, ".") &&
		!strings.Contains(name, "..") && !strings.Contains(name, "@{") &&
		!strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || strings.ContainsRune("~^:?*[\\\x7f", r) })
}

// The longest name and path that a checkout can hold, with room for the folder that it is in.
const (
	maxName = 255
	MaxPath = 4000
)

// ValidPath reports whether git would write a file, or a symbolic link, at a relative path on any
// system. It would not in .git, nor in what NTFS or HFS+ takes for .git.
func ValidPath(path string, symlink bool) bool {
	if len(path) > MaxPath {
		return false
	}
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." || len(name) > maxName || strings.Contains(name, "\x00") {
			return false
		}
		for part := range strings.SplitSeq(name, `\`) {
			if part = fold(part); part == ".git" || part == "git~1" || symlink && isGitmodules(part) {
				return false
			}
		}
	}
	return true
}

// fold drops what NTFS and HFS+ overlook in a name.
func fold(name string) string {
	name, _, _ = strings.Cut(name, ":")
	name = strings.Map(func(r rune) rune {
		switch {
		case r >= 0x200c && r <= 0x200f, r >= 0x202a && r <= 0x202e, r >= 0x206a && r <= 0x206f, r == 0xfeff:
			return -1
		case r >= 'A' && r <= 'Z':
			return r - 'A' + 'a'
		}
		return r
	}, name)
	return strings.TrimRight(name, ". ")
}

// isGitmodules knows the file by its NTFS short names too.
func isGitmodules(folded string) bool {
	stem, number, _ := strings.Cut(folded, "~")
	short := len(folded) == 8 && number != "" && strings.Trim(number, "0123456789") == ""
	return folded == ".gitmodules" || short && (stem == "gitmod" || stem == "gi7eba"[:len(stem)])
}

// MaxLFSPointer is the size that no Git LFS pointer exceeds.
const MaxLFSPointer = 1024

// IsLFSPointer reports whether content only stands in for a file that Git LFS keeps elsewhere.
func IsLFSPointer(content []byte) bool {
	return bytes.HasPrefix(content, []byte("version https://git-lfs.github.com/spec/v1")) &&
		bytes.Contains(content, []byte("\noid sha256:"))
}

// quote writes a path as git reads it, whatever bytes it holds.
func quote(path string) string {
	quoted := []byte{'"'}
	for _, b := range []byte(path) {
		if b < ' ' || b == '"' || b == '\\' {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	return string(append(quoted, '"'))
}
