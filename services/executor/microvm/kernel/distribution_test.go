package kernel

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"
)

const (
	release = "6.1.0-1-test"
	folder  = "lib/modules/" + release + "/"
)

// files is what a made-up distribution installs.
type files map[string][]byte

// distribution has a kernel with all that a guest needs. Its overlay is a module, and the rest is built in.
func distribution() files {
	var builtIn strings.Builder
	for _, name := range neededModules {
		if name != "overlay" {
			fmt.Fprintf(&builtIn, "kernel/%s.ko\n", name)
		}
	}
	return files{
		"boot/vmlinuz-" + release:    bzImage(sized(zstdOf(vmlinux(entryNote)))),
		"boot/config-" + release:     []byte("CONFIG_" + strings.Join(neededOptions, "=y\nCONFIG_") + "=y\n"),
		folder + "modules.builtin":   []byte(builtIn.String()),
		folder + "kernel/overlay.ko": ko(),
	}
}

// with returns the files after some changes, where nil removes one.
func (f files) with(changes files) files {
	f = maps.Clone(f)
	maps.Copy(f, changes)
	maps.DeleteFunc(f, func(_ string, content []byte) bool { return content == nil })
	return f
}

func (f files) folder(t testing.TB) string {
	dir := t.TempDir()
	for name, content := range f {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	return dir
}

func (f files) deb(t testing.TB, compress func([]byte) []byte) []byte {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		require.NoError(t, w.WriteHeader(&tar.Header{Name: "./" + name, Size: int64(len(f[name]))}))
		_, err := w.Write(f[name])
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	member := func(name string, content []byte) string {
		return fmt.Sprintf("%-48s%-10d`\n%s%s", name, len(content), content, "\n"[:len(content)%2])
	}
	return []byte("!<arch>\n" + member("debian-binary", []byte("2.0\n")) + member("control.tar", []byte("odd")) + member("data.tar.any", compress(data.Bytes())))
}

func saved(t testing.TB, content []byte) string {
	return filepath.Join(files{"linux.deb": content}.folder(t), "linux.deb")
}

func plain(content []byte) []byte { return content }

func gzipOf(content []byte) []byte {
	return through(content, func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })
}

func zstdOf(content []byte) []byte {
	return through(content, func(w io.Writer) io.WriteCloser {
		z, _ := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1)) // the options are valid
		return z
	})
}

func lz4Of(content []byte) []byte {
	return through(content, func(w io.Writer) io.WriteCloser {
		z := lz4.NewWriter(w)
		_ = z.Apply(lz4.LegacyOption(true)) // nothing is written yet
		return z
	})
}

func through(content []byte, compressor func(io.Writer) io.WriteCloser) []byte {
	var compressed bytes.Buffer
	w := compressor(&compressed)
	_, _ = w.Write(content) // memory takes all
	_ = w.Close()
	return compressed.Bytes()
}

// sized appends what a kernel's build does to its payload.
func sized(payload []byte) []byte { return pack(payload, uint32(len(vmlinux(entryNote)))) }

func bzImage(payload []byte) []byte {
	image := make([]byte, 1024+16)
	image[atSetupSectors] = 1
	copy(image[atMagic:], "HdrS")
	copy(image[atPayloadOffset:], pack(uint32(16), uint32(len(payload))))
	return slices.Concat(image, payload, []byte("the code that unpacks it"))
}

// vmlinux has a note of another maker, and then one of Xen's.
func vmlinux(noteType uint32) []byte {
	notes := pack([]uint32{6, 1, entryNote}, []byte("Linux\x00\x00\x00?\x00\x00\x00"), []uint32{4, 4, noteType}, []byte("Xen\x00...."))
	header := elfHeader()
	header.Phoff, header.Phentsize, header.Phnum = 64, 56, 1
	return pack(header, elf.Prog64{Type: uint32(elf.PT_NOTE), Off: 64 + 56, Filesz: uint64(len(notes))}, notes)
}

const signature = "signed" + "\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x00\x06" + "~Module signature appended~\n"

// ko is a signed module that says these things of itself.
func ko(says ...string) []byte {
	const names, start = "\x00.shstrtab\x00.modinfo\x00.BTF\x00", 64 + 4*64
	info := strings.Join(append([]string{"vermagic=" + release + " SMP mod_unload"}, says...), "\x00")
	header := elfHeader()
	header.Shoff, header.Shentsize, header.Shnum, header.Shstrndx = 64, 64, 4, 1
	return pack(header, []elf.Section64{
		{},
		{Name: 1, Type: uint32(elf.SHT_STRTAB), Off: start, Size: uint64(len(names))},
		{Name: 11, Type: uint32(elf.SHT_PROGBITS), Off: uint64(start + len(names)), Size: uint64(len(info))},
		{Name: 20, Type: uint32(elf.SHT_PROGBITS)},
	}, []byte(names+info+signature))
}

func elfHeader() elf.Header64 {
	return elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Machine: uint16(elf.EM_X86_64), Version: 1, Ehsize: 64}
}

func pack(values ...any) (packed []byte) {
	for _, value := range values {
		packed, _ = binary.Append(packed, binary.LittleEndian, value) // each has a fixed size
	}
	return packed
}
