package trust

import (
	"crypto/sha1" //nolint:gosec // The format's checksum, which protects nothing here.
	"encoding/binary"
	"hash"
	"strconv"
)

// keyStore is a store in the JKS format, which every JVM reads, that lacks its last certificate and its checksum.
type keyStore struct {
	head  []byte
	count int
	sum   hash.Cloner
}

func beginKeyStore(certs [][]byte) keyStore {
	const (
		magic, version = 0xfeedfeed, 2
		// The checksum starts with cacerts' customary password in UTF-16, and a phrase that the format fixes.
		salt = "\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00t" + "Mighty Aphrodite"
		// usualEntry is a guess at an entry's size, to spare growing the buffer.
		usualEntry = 1400
	)
	out := append(make([]byte, 0, usualEntry*(len(certs)+1)), salt...)
	for _, n := range []uint32{magic, version, uint32(len(certs) + 1)} {
		out = binary.BigEndian.AppendUint32(out, n)
	}
	for i, cert := range certs {
		out = appendEntry(out, i, cert)
	}
	sum := sha1.New().(hash.Cloner) //nolint:gosec // As above.
	sum.Write(out)
	return keyStore{head: out[len(salt):], count: len(certs), sum: sum}
}

// tail returns what follows the head in a store that ends with cert.
func (s keyStore) tail(cert []byte) ([]byte, error) {
	sum, err := s.sum.Clone()
	if err != nil {
		return nil, err
	}
	entry := appendEntry(nil, s.count, cert)
	sum.Write(entry)
	return sum.Sum(entry), nil
}

func appendEntry(out []byte, index int, cert []byte) []byte {
	const trustedEntry = 2
	text := func(s string) { out = append(binary.BigEndian.AppendUint16(out, uint16(len(s))), s...) }
	out = binary.BigEndian.AppendUint32(out, trustedEntry)
	text("root-" + strconv.Itoa(index))
	out = binary.BigEndian.AppendUint64(out, 0) // when it was added
	text("X.509")
	return append(binary.BigEndian.AppendUint32(out, uint32(len(cert))), cert...)
}
