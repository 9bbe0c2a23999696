package kernel

import (
	"archive/tar"
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func prepare(t *testing.T, dir string, paths ...string) *Kernel {
	t.Helper()
	manifest, err := Prepare(t.Context(), dir, Source{Paths: paths})
	require.NoError(t, err)
	k, err := Open(dir)
	require.NoError(t, err)
	t.Cleanup(func() { k.Close() })
	require.Equal(t, manifest, k.Manifest)
	return k
}

func imageOf(t *testing.T, k *Kernel) []byte {
	var image bytes.Buffer
	require.NoError(t, k.WriteImage(&image))
	return image.Bytes()
}

// unpacked reads an initramfs as Linux does, which puts nothing in a folder that it has not met.
func unpacked(t *testing.T, k *Kernel, programs map[string]string) files {
	var initramfs bytes.Buffer
	require.NoError(t, k.WriteInitramfs(&initramfs, programs))
	found := files{".": nil}
	for initramfs.Len() > 0 {
		header := string(initramfs.Next(110))
		require.Equal(t, "070701", header[:6])
		field := func(n int) int {
			value, err := strconv.ParseUint(header[6+8*n:][:8], 16, 32)
			require.NoError(t, err)
			return int(value)
		}
		name := string(initramfs.Next(field(11))[:field(11)-1])
		initramfs.Next(-(110 + field(11)) & 3)
		require.Contains(t, found, filepath.Dir(name))
		found[name] = initramfs.Next(field(6))
		initramfs.Next(-field(6) & 3)
	}
	return found
}

func TestEachFormOfASourceGivesTheSameKernel(t *testing.T) {
	d := distribution()
	const image, config, overlay = "boot/vmlinuz-" + release, "boot/config-" + release, folder + "kernel/overlay.ko"
	want := prepare(t, t.TempDir(), d.folder(t))
	assert.Equal(t, release, want.Release)
	for name, paths := range map[string][]string{
		"a package":      {saved(t, d.deb(t, gzipOf))},
		"modules apart":  {saved(t, files{image: d[image]}.deb(t, plain)), saved(t, d.with(files{image: nil}).deb(t, zstdOf))},
		"packed modules": {d.with(files{overlay: nil, overlay + ".zst": zstdOf(d[overlay])}).folder(t)},
		"an unpacked RPM": {files{
			"usr/" + folder + "vmlinuz": d[image], "usr/" + folder + "config": d[config],
			"usr/" + overlay: d[overlay], "usr/" + folder + "modules.builtin": d[folder+"modules.builtin"],
		}.folder(t)},
	} {
		assert.Equal(t, want.Manifest, prepare(t, t.TempDir(), paths...).Manifest, name)
	}
}

func TestTheImageIsUnpackedIfQEMUCanEnterItThen(t *testing.T) {
	inner := vmlinux(entryNote)
	for name, c := range map[string]struct {
		image []byte
		pvh   bool
	}{
		"gzip":             {bzImage(gzipOf(inner)), true},
		"zstd":             {bzImage(sized(zstdOf(inner))), true},
		"LZ4":              {bzImage(sized(lz4Of(inner))), true},
		"already unpacked": {inner, true},
		"no entry":         {bzImage(gzipOf(vmlinux(entryNote + 1))), false},
		"bzip2":            {bzImage([]byte("BZh91AY&SY")), false},
	} {
		k := prepare(t, t.TempDir(), distribution().with(files{"boot/vmlinuz-" + release: c.image}).folder(t))
		assert.Equal(t, c.pvh, k.PVH, name)
		assert.Equal(t, map[bool][]byte{true: inner, false: c.image}[c.pvh], imageOf(t, k), name)
	}
}

func TestModulesComeAfterWhatTheyDependOn(t *testing.T) {
	k := prepare(t, t.TempDir(), distribution().with(files{
		folder + "kernel/overlay.ko":        ko("depends=left-hand,right,nf_tables"),
		folder + "kernel/left-hand.ko":      ko("depends=base"),
		folder + "kernel/right.ko":          ko("depends=base", "softdep=pre: crc32c absent post: unused"),
		folder + "kernel/base.ko":           ko("depends=", "softdep=pre: overlay"),
		folder + "kernel/crc32c_generic.ko": ko(),
		folder + "kernel/crc32c-intel.ko":   ko(),
		folder + "kernel/unused.ko":         ko(),
	}).folder(t))
	assert.Equal(t, []string{"base", "left_hand", "crc32c_generic", "right", "overlay"}, k.Modules)
	initramfs := unpacked(t, k, nil)
	assert.Equal(t, "left_hand right", string(initramfs["modules/overlay.first"]))
	assert.Empty(t, initramfs["modules/base.first"], "a circle is cut")
	assert.Contains(t, initramfs, "modules/nf_tables.first")
	assert.NotContains(t, initramfs, "modules/unused.ko")
}

func TestModulesLoseWhatIsSlowToLoad(t *testing.T) {
	light := unpacked(t, prepare(t, t.TempDir(), distribution().folder(t)), nil)["modules/overlay.ko"]
	assert.Len(t, light, len(ko())-len(signature))
	file, err := elf.NewFile(bytes.NewReader(light))
	require.NoError(t, err)
	assert.Nil(t, file.Section(".BTF"))
	assert.NotNil(t, file.Section(".modinfo"))
}

func TestProgramsJoinTheInitramfs(t *testing.T) {
	k := prepare(t, t.TempDir(), distribution().folder(t))
	initramfs := unpacked(t, k, map[string]string{"/init": saved(t, []byte("agent")), "/usr/lib/libc.so": saved(t, []byte("libc"))})
	assert.Equal(t, "agent", string(initramfs["init"]))
	assert.Equal(t, "libc", string(initramfs["usr/lib/libc.so"]))
	assert.ErrorIs(t, k.WriteInitramfs(io.Discard, map[string]string{"/init": "missing"}), os.ErrNotExist)
}

func TestAProgramLosesWhatFollowsItsSegments(t *testing.T) {
	k, program := prepare(t, t.TempDir(), distribution().folder(t)), vmlinux(entryNote)
	initramfs := unpacked(t, k, map[string]string{"/init": saved(t, slices.Concat(program, []byte("symbols")))})
	assert.Equal(t, program, initramfs["init"])
}

func TestAnUnfitSourceIsRefusedAndChangesNothing(t *testing.T) {
	d, dir := distribution(), t.TempDir()
	const image, config, overlay = "boot/vmlinuz-" + release, "boot/config-" + release, folder + "kernel/overlay.ko"
	changed := func(changes files) string { return d.with(changes).folder(t) }
	before, deb := prepare(t, dir, d.folder(t)), d.deb(t, gzipOf)
	for path, want := range map[string]string{
		filepath.Join(dir, "missing"):                               "no such file",
		saved(t, []byte("text")):                                    "neither a Debian package nor a folder",
		saved(t, []byte("\xed\xab\xee\xdb")):                        "rpm2cpio",
		saved(t, deb[:100]):                                         "ends before its files begin",
		saved(t, deb[:len(deb)-6]):                                  "unexpected EOF",
		saved(t, files{"usr/share/doc/a": {}}.deb(t, plain)):        "only depends on the one with the kernel",
		changed(files{"boot/vmlinuz-7.0": d[image]}):                "choose one of " + release + ", 7.0 with --release",
		changed(files{image: []byte("MZ for Arm")}):                 "no kernel for x86-64",
		changed(files{image: d[image][:1050]}):                      "cut short",
		changed(files{config: nil}):                                 config + ", is missing: .*linux-modules",
		changed(files{overlay: ko("depends=gone,lost")}):            "lacks the modules gone, lost: .*linux-modules-extra",
		changed(files{overlay: ko("vermagic=7.0 SMP")}):             `overlay.ko was built for the kernel "7.0"`,
		changed(files{overlay: []byte("text")}):                     "overlay.ko is no kernel module",
		changed(files{config: []byte("CONFIG_MODULE_SIG_FORCE=y")}): "only signed modules",
		changed(files{overlay: nil, config: bytes.Replace(d[config], []byte("MEMCG=y"), []byte("MEMCG=n"), 1)}): "without CONFIG_MEMCG: .*\nit lacks the modules overlay",
	} {
		_, err := Prepare(t.Context(), dir, Source{Paths: []string{path}})
		require.ErrorAs(t, err, new(UnfitError), want)
		assert.Regexp(t, want, err.Error())
	}
	after, err := readManifest(dir)
	require.NoError(t, err)
	assert.Equal(t, before.Manifest, after)
}

func TestOneOfSeveralKernelsIsChosen(t *testing.T) {
	paths := []string{distribution().with(files{"boot/vmlinuz-5.0": {}, "lib/modules/7.0/kernel/overlay.ko": {}}).folder(t)}
	manifest, err := Prepare(t.Context(), t.TempDir(), Source{Paths: paths, Release: release})
	require.NoError(t, err)
	assert.Equal(t, release, manifest.Release)
	_, err = Prepare(t.Context(), t.TempDir(), Source{Paths: paths, Release: "7.0"})
	assert.ErrorContains(t, err, "only 5.0, "+release)
}

func TestCancelPreparesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	dir := filepath.Join(t.TempDir(), "kernel")
	_, err := Prepare(ctx, dir, Source{Paths: []string{saved(t, distribution().deb(t, plain))}})
	assert.Equal(t, context.Canceled, err)
	assert.NoDirExists(t, dir)
}

func TestAFolderInOtherUseIsLeftAlone(t *testing.T) {
	dir := files{manifestName: []byte(`{"name": "an extension"}`)}.folder(t)
	_, err := Prepare(t.Context(), dir, Source{Paths: []string{distribution().folder(t)}})
	require.ErrorContains(t, err, "holds other files")
	kept, err := os.ReadFile(ManifestPath(dir))
	require.NoError(t, err)
	assert.Contains(t, string(kept), "an extension")
}

func TestPreparingAgainSparesWhoeverUsesTheFolder(t *testing.T) {
	dir := files{draftName: []byte("of a run that was killed")}.folder(t)
	first := prepare(t, dir, distribution().folder(t))
	var all errgroup.Group
	for _, mark := range []string{"a", "b", "c"} {
		other := distribution().with(files{"boot/vmlinuz-" + release: bzImage([]byte("packed by " + mark))}).folder(t)
		all.Go(func() error {
			if _, err := Prepare(t.Context(), dir, Source{Paths: []string{other}}); err != nil {
				return err
			}
			k, err := Open(dir)
			if err != nil {
				return err
			}
			return errors.Join(k.WriteImage(io.Discard), k.Close())
		})
	}
	require.NoError(t, all.Wait())
	assert.Equal(t, vmlinux(entryNote), imageOf(t, first))
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, left, 3)
}

func TestAFolderThatCannotBeUsedNamesTheRemedyAndTheRemedyWorks(t *testing.T) {
	dir, source := t.TempDir(), distribution().folder(t)
	_, err := Open(dir)
	require.ErrorIs(t, err, ErrNotPrepared)
	m := prepare(t, dir, source).Manifest
	image, initramfs := fileName(imageName, m.Image), fileName(initramfsName, m.Initramfs)
	for _, c := range []struct{ file, old, new, want string }{
		{manifestName, `"format": 1`, `"format": 2`, "the format 2"},
		{manifestName, "{", "", "not a kernel's manifest"},
		{manifestName, m.Image.Digest, "../x", "not a kernel's manifest"},
		{manifestName, m.Image.Digest, "sha256:" + strings.Repeat("0", 64), "no such file"},
		{manifestName, `"overlay"`, `"other"`, "without the modules overlay"},
		{image, "Xen", "Zen", image + " is damaged"},
		{initramfs, "TRAILER!!!", "", initramfs + " is damaged"},
	} {
		content, err := os.ReadFile(filepath.Join(dir, c.file))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, c.file), bytes.Replace(content, []byte(c.old), []byte(c.new), 1), 0o644))
		k, err := Open(dir)
		if err == nil {
			err = errors.Join(k.WriteImage(io.Discard), k.WriteInitramfs(io.Discard, nil), k.Close())
		}
		require.ErrorContains(t, err, c.want)
		require.ErrorContains(t, err, "triplane microvm prepare")
		assert.Contains(t, unpacked(t, prepare(t, dir, source), nil), "modules/overlay.ko")
	}
}

func TestAPackageIsBounded(t *testing.T) {
	headers := func(all ...tar.Header) []byte {
		var data bytes.Buffer
		for _, h := range all {
			require.NoError(t, tar.NewWriter(&data).WriteHeader(&h))
		}
		return data.Bytes()
	}
	for want, data := range map[string][]byte{
		"more than 50000 entries":        bytes.Repeat(headers(tar.Header{Name: "a"}), mostEntries+1),
		"a name of more than 4096 bytes": headers(tar.Header{Name: strings.Repeat("a", longestName+1)}),
		"more than 4 GiB":                slices.Concat(headers(tar.Header{Name: "a", Size: 512}), make([]byte, 512), headers(tar.Header{Name: "b", Size: mostUnpacked})),
	} {
		deb := files{}.deb(t, func([]byte) []byte { return data })
		assert.ErrorContains(t, readDeb(bytes.NewReader(deb), func(string, io.Reader) error { return nil }), want)
	}
}

func FuzzDeb(f *testing.F) {
	f.Add(files{"boot/a": []byte("content")}.deb(f, plain))
	f.Fuzz(func(t *testing.T, deb []byte) {
		_ = readDeb(bytes.NewReader(deb), func(name string, _ io.Reader) error {
			if name, wanted := place(name); wanted {
				assert.True(t, filepath.IsLocal(name), name)
			}
			return nil
		})
	})
}

func FuzzImage(f *testing.F) {
	f.Add(bzImage(sized(vmlinux(entryNote))))
	f.Add(bzImage(gzipOf(vmlinux(entryNote))))
	f.Fuzz(func(t *testing.T, given []byte) {
		if image, pvh, err := fastest(given); pvh {
			assert.True(t, bytes.HasPrefix(image, []byte(elf.ELFMAG)))
		} else if err == nil {
			assert.Equal(t, given, image)
		}
	})
}

func FuzzModule(f *testing.F) {
	f.Add(ko("depends=a,b", "softdep=pre: c post: d"))
	f.Fuzz(func(t *testing.T, module []byte) {
		info, _ := readModuleInfo(module)
		assert.NotContains(t, slices.Concat(info.depends, info.prefers), "")
		assert.LessOrEqual(t, len(lighten(slices.Clone(module))), len(module))
	})
}
