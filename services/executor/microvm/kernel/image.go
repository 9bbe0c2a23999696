package kernel

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
)

// Where a bzImage's header has what, by the kernel's Documentation/arch/x86/boot.rst.
const (
	atSetupSectors  = 0x1f1
	atMagic         = 0x202
	atPayloadOffset = 0x248
	atPayloadLength = 0x24c
	headerEnd       = 0x250
)

// fastest returns the form of a kernel that boots soonest. A bzImage unpacks itself, which takes an emulated
// processor seconds. The ELF file inside it does not, but QEMU can start that only at a PVH entry.
func fastest(image []byte) (_ []byte, pvh bool, err error) {
	if hasPVHEntry(image) {
		return image, true, nil
	}
	if len(image) < headerEnd || string(image[atMagic:atMagic+4]) != "HdrS" {
		return nil, false, errors.New("it is no kernel for x86-64, the only architecture of QEMU's microvm machine")
	}
	start := (uint64(image[atSetupSectors])+1)*512 + uint64(binary.LittleEndian.Uint32(image[atPayloadOffset:]))
	end := start + uint64(binary.LittleEndian.Uint32(image[atPayloadLength:]))
	if end > uint64(len(image)) || end < start+4 {
		return nil, false, errors.New("it is cut short")
	}
	// The build appends the unpacked size, except to gzip's form, which ends in that anyway.
	for _, payload := range [][]byte{image[start : end-4], image[start:end]} {
		if inner, err := readAll(bytes.NewReader(payload)); err == nil && hasPVHEntry(inner) {
			return inner, true, nil
		}
	}
	return image, false, nil
}

// entryNote is XEN_ELFNOTE_PHYS32_ENTRY, the type of the note that gives the PVH entry.
const entryNote = 18

func hasPVHEntry(image []byte) bool {
	file, err := elf.NewFile(bytes.NewReader(image))
	if err != nil || file.Machine != elf.EM_X86_64 {
		return false
	}
	for _, segment := range file.Progs {
		if segment.Type != elf.PT_NOTE {
			continue
		}
		for notes := segment.Open(); ; {
			var note struct {
				NameSize, Size, Type uint32
				Name                 [4]byte
			}
			if binary.Read(notes, binary.LittleEndian, &note) != nil {
				break
			}
			if note.Type == entryNote && string(note.Name[:]) == "Xen\x00" {
				return true
			}
			_, _ = notes.Seek(aligned(note.NameSize)-4+aligned(note.Size), io.SeekCurrent) // past the end, the next read fails
		}
	}
	return false
}

func aligned(size uint32) int64 { return (int64(size) + 3) &^ 3 }
