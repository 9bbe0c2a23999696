package kernel

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Bounds on what a package holds. A distribution's largest has some thousands of files, and under 1 GiB.
const (
	mostEntries  = 50_000
	mostUnpacked = 4 << 30
	longestName  = 4096
)

// readDeb calls visit for each regular file that a Debian package would install.
func readDeb(r io.Reader, visit func(name string, content io.Reader) error) error {
	data, err := debData(r)
	if err == nil {
		data, err = decompress(data)
	}
	if err != nil {
		return err
	}
	files, room := tar.NewReader(data), int64(mostUnpacked)
	for entries := 0; ; entries++ {
		header, err := files.Next()
		switch {
		case errors.Is(err, io.EOF):
			_, err = io.Copy(io.Discard, io.LimitReader(data, room)) // the checksum comes last
			return err
		case err != nil:
			return err
		case entries == mostEntries:
			return fmt.Errorf("it has more than %d entries", mostEntries)
		case len(header.Name) > longestName:
			return fmt.Errorf("it has a name of more than %d bytes", longestName)
		case header.Size > room:
			return fmt.Errorf("it unpacks to more than %d GiB", mostUnpacked>>30)
		case header.Typeflag == tar.TypeReg:
			if err := visit(header.Name, files); err != nil {
				return err
			}
		}
		room -= max(header.Size, 0)
	}
}

// debData finds the member data.tar.* in a package, which is an archive of ar(1).
func debData(r io.Reader) (io.Reader, error) {
	var magic [8]byte
	_, _ = io.ReadFull(r, magic[:]) // what is too short is no package either
	if strings.HasPrefix(string(magic[:]), "\xed\xab\xee\xdb") {
		return nil, errors.New("it is an RPM package: unpack it with `rpm2cpio FILE | cpio -id`, and name the folder")
	} else if string(magic[:]) != "!<arch>\n" {
		return nil, errors.New("it is neither a Debian package nor a folder with boot/ and lib/modules/")
	}
	for {
		var header [60]byte
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return nil, fmt.Errorf("it ends before its files begin: %w", err)
		}
		size, err := strconv.ParseUint(strings.TrimSpace(string(header[48:58])), 10, 63)
		if err != nil || string(header[58:]) != "`\n" {
			return nil, errors.New("it is damaged")
		}
		if strings.HasPrefix(string(header[:16]), "data.tar") {
			return io.LimitReader(r, int64(size)), nil
		}
		_, _ = io.CopyN(io.Discard, r, int64(size+size%2)) // an error comes again with the next header
	}
}
