package images

import (
	"os"

	"golang.org/x/sys/unix"
)

// flush puts all of a folder's file system on disk, which costs far less than a sync of each file.
func flush(folder *os.File) error { return os.NewSyscallError("syncfs", unix.Syncfs(int(folder.Fd()))) }
