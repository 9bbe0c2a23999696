// Package jobmark knows the two things that a guest is given for one job alone: the placeholders for its
// secrets, and the certificate of its CA. It erases them from files that outlive the job.
package jobmark

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"sync"
)

// How a placeholder and the name of a job's CA begin. Random letters and digits follow.
const (
	Placeholder = "triplane-placeholder-"
	Authority   = "Triplane job CA "
)

const (
	// randomLength is that of crypto/rand.Text.
	randomLength = 26
	// longest bounds a mark: the CA's certificate has some 450 bytes, or 650 as text.
	longest = 2 << 10
	chunk   = 64 << 10

	pemBegin, pemEnd = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
)

// Reader gives a stream with its marks overwritten. Every length is kept.
type Reader struct {
	src io.Reader
	buf *[chunk]byte
	// ready is erased and can be given out. held follows it, and may hold the start of a mark.
	ready, held []byte
	err         error
	found       bool
}

var buffers = sync.Pool{New: func() any { return new([chunk]byte) }}

// Erase returns a Reader of src.
func Erase(src io.Reader) *Reader { return &Reader{src: src} }

// Found reports whether anything was erased so far.
func (r *Reader) Found() bool { return r.found }

func (r *Reader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.fill()
	}
	n := copy(p, r.ready)
	if r.ready = r.ready[n:]; len(r.ready) == 0 && r.err != nil {
		buffers.Put(r.buf)
	}
	return n, nil
}

func (r *Reader) fill() {
	if r.buf == nil {
		r.buf = buffers.Get().(*[chunk]byte)
	}
	n := copy(r.buf[:], r.held)
	for n < chunk && r.err == nil {
		var read int
		read, r.err = r.src.Read(r.buf[n:])
		n += read
	}
	data := r.buf[:n]
	for _, erase := range []func([]byte) bool{erasePlaceholders, erasePEM, eraseDER} {
		r.found = erase(data) || r.found
	}
	if r.ready, r.held = data, nil; !errors.Is(r.err, io.EOF) {
		r.ready, r.held = data[:max(n-longest, 0)], data[max(n-longest, 0):]
	}
}

// EraseText is Erase for a name.
func EraseText(s string) string {
	if !strings.Contains(s, Placeholder) {
		return s
	}
	data := []byte(s)
	erasePlaceholders(data)
	return string(data)
}

// each calls erase with every place at which a text begins, and reports whether any call erased something.
func each(data []byte, text string, erase func(at int) bool) (erased bool) {
	for at := 0; ; at++ {
		i := bytes.Index(data[at:], []byte(text))
		if i < 0 {
			return erased
		}
		at += i
		erased = erase(at) || erased
	}
}

func erasePlaceholders(data []byte) bool {
	return each(data, Placeholder, func(at int) bool {
		end := at + len(Placeholder) + randomLength
		if end > len(data) || len(bytes.Trim(data[end-randomLength:end], "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567")) > 0 {
			return false
		}
		overwrite(data[at:end], '-')
		copy(data[at:], "removed-with-its-job")
		return true
	})
}

// erasePEM leaves empty lines, so that a bundle still has its other roots.
func erasePEM(data []byte) bool {
	return each(data, pemBegin, func(at int) bool {
		body, _, whole := bytes.Cut(data[at+len(pemBegin):min(at+longest, len(data))], []byte(pemEnd))
		der, err := base64.StdEncoding.AppendDecode(nil, bytes.Join(bytes.Fields(body), nil))
		if !whole || err != nil || !ofAJob(der) {
			return false
		}
		overwrite(data[at:at+len(pemBegin)+len(body)+len(pemEnd)], '\n')
		return true
	})
}

// eraseDER finds a certificate in a binary store by its issuer, which comes soon after its start.
func eraseDER(data []byte) bool {
	const header, reach = 4, 128
	return each(data, Authority, func(issuer int) bool {
		for at := issuer - header; at >= max(issuer-reach, 0); at-- {
			end := at + header + int(binary.BigEndian.Uint16(data[at+2:]))
			if data[at] == 0x30 && data[at+1] == 0x82 && end <= min(at+longest, len(data)) && ofAJob(data[at:end]) {
				overwrite(data[at:end], 0)
				return true
			}
		}
		return false
	})
}

func ofAJob(der []byte) bool {
	if !bytes.Contains(der, []byte(Authority)) {
		return false
	}
	cert, err := x509.ParseCertificate(der)
	return err == nil && cert.IsCA && strings.HasPrefix(cert.Subject.CommonName, Authority)
}

func overwrite(data []byte, with byte) {
	for i := range data {
		data[i] = with
	}
}
