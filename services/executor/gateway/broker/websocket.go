package broker

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
)

// The parts of a WebSocket frame's first two bytes.
const (
	finalBit, reservedBits, opcodeBits, controlBit = 0x80, 0x70, 0x0f, 0x08
	maskedBit                                      = 0x80
	length16, length64                             = 126, 127
)

// longestPiece bounds memory: a longer frame is passed on as several.
const longestPiece = 64 << 10

var errBadFrame = errors.New("the server sent a WebSocket frame that cannot be checked")

// Frames copies a server's WebSocket frames until either side fails or ends. It masks whole
// messages, so a secret is found wherever the server cut them into frames.
func (g *Guard) Frames(dst io.Writer, src io.Reader) error {
	in := bufio.NewReader(src)
	m := message{guard: g, dst: dst}
	for {
		first, length, err := readFrameHeader(in)
		switch {
		case err != nil:
		case first&controlBit != 0:
			payload := make([]byte, length)
			if _, err = io.ReadFull(in, payload); err == nil {
				err = writeFrame(dst, first, []byte(g.masker.String(string(payload))))
			}
		default:
			err = m.pass(in, first, length)
		}
		if err != nil {
			return err
		}
	}
}

// message is the data message in progress.
type message struct {
	guard *Guard
	dst   io.Writer
	// opcode is zero once the message's first frame has gone.
	opcode byte
	masker io.WriteCloser
	masked bytes.Buffer
	piece  bytes.Buffer
}

func (m *message) pass(in io.Reader, first byte, length uint64) error {
	if starts := first&opcodeBits != 0; starts != (m.masker == nil) {
		return errBadFrame
	}
	if m.masker == nil {
		m.opcode, m.masker = first&opcodeBits, m.guard.Body(&m.masked)
	}
	for more := true; more; more = length > 0 {
		n := min(length, longestPiece)
		length -= n
		m.piece.Reset()
		if _, err := io.CopyN(&m.piece, in, int64(n)); err != nil {
			return err
		}
		_, _ = m.masker.Write(m.piece.Bytes()) // A Buffer never fails.
		head := m.opcode
		if length == 0 && first&finalBit != 0 {
			_ = m.masker.Close()
			head, m.masker = head|finalBit, nil
		}
		if err := writeFrame(m.dst, head, m.masked.Next(m.masked.Len())); err != nil {
			return err
		}
		m.opcode = 0
	}
	return nil
}

func readFrameHeader(in io.Reader) (first byte, length uint64, err error) {
	var b [8]byte
	if _, err := io.ReadFull(in, b[:2]); err != nil {
		return 0, 0, err
	}
	first, length = b[0], uint64(b[1])
	switch {
	case first&reservedBits != 0, length&maskedBit != 0, first&controlBit != 0 && length >= length16:
		return 0, 0, errBadFrame
	case length == length16:
		_, err = io.ReadFull(in, b[:2])
		length = uint64(binary.BigEndian.Uint16(b[:]))
	case length == length64:
		_, err = io.ReadFull(in, b[:])
		length = binary.BigEndian.Uint64(b[:])
	}
	return first, length, err
}

func writeFrame(dst io.Writer, first byte, payload []byte) error {
	frame := []byte{first}
	switch n := len(payload); {
	case n < length16:
		frame = append(frame, byte(n))
	case n < 1<<16:
		frame = binary.BigEndian.AppendUint16(append(frame, length16), uint16(n))
	default:
		frame = binary.BigEndian.AppendUint64(append(frame, length64), uint64(n))
	}
	_, err := dst.Write(append(frame, payload...))
	return err
}
