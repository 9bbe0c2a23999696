//go:build linux && (amd64 || arm64)

package jail

import "golang.org/x/sys/unix"

// FileID tells a file from one that has taken its place. A mount and a rule of Landlock are both bound to it, and
// not to the path. It is zero where there is no file.
type FileID struct{ device, inode uint64 }

// Identify returns the id of what each path leads to.
func Identify(paths []string) []FileID {
	files := make([]FileID, len(paths))
	for i, p := range paths {
		var stat unix.Stat_t
		if unix.Stat(p, &stat) == nil {
			files[i] = FileID{stat.Dev, stat.Ino}
		}
	}
	return files
}
