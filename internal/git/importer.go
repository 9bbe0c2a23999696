package git

import (
	"bufio"
	"context"
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"io"
)

// identity signs the commits that this package makes up. Its time is fixed, so their ids are too.
const identity = "Triplane <triplane@localhost> 946684800 +0000"

// Importer writes objects through one git process, with no file on disk for any of them.
type Importer struct{ out *bufio.Writer }

// Import stores what fill writes. It can be read once Import has returned.
func (r Repo) Import(ctx context.Context, fill func(*Importer) error) error {
	stream, feed := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		args := []string{"fast-import", "--quiet", "--done", "--depth=0", "--big-file-threshold=16m"}
		_, err := r.Run(ctx, Command{Args: args, Stdin: stream})
		stream.CloseWithError(err)
		ended <- err
	}()
	// The buffer remembers its first error, so only the last write need be checked.
	importer := &Importer{out: bufio.NewWriterSize(feed, 64<<10)}
	err := fill(importer)
	if err == nil {
		fmt.Fprintln(importer.out, "done")
		err = importer.out.Flush()
	}
	feed.Close()
	if gitErr := <-ended; err == nil {
		return gitErr
	}
	return err
}

// Blob stores the size bytes that write gives, and returns their id.
func (im *Importer) Blob(size int64, write func(io.Writer) error) (string, error) {
	// Git hashes the bytes again, and stops at any that were built to collide.
	hash := sha1.New()
	fmt.Fprintf(hash, "blob %d\x00", size)
	fmt.Fprintf(im.out, "blob\ndata %d\n", size)
	if err := write(io.MultiWriter(im.out, hash)); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), im.out.WriteByte('\n')
}

// Commit makes a branch whose one commit holds exactly files.
func (im *Importer) Commit(branch, message string, files []File) {
	fmt.Fprintf(im.out, "commit refs/heads/%s\ncommitter %s\ndata %d\n%s\n", branch, identity, len(message), message)
	for _, file := range files {
		fmt.Fprintf(im.out, "M %s %s %s\n", file.Mode, file.ID, quote(file.Path))
	}
	fmt.Fprintln(im.out)
}
