package trust

import (
	"crypto/sha1" //nolint:gosec // The format's checksum, which protects nothing here.
	"encoding/binary"
	"strconv"
)

// keyStore writes certificates in the JKS format, which every JVM reads.
func keyStore(certs [][]byte) []byte {
	const (
		magic, version = 0xfeedfeed, 2
		trustedEntry   = 2
		// The checksum starts with cacerts' customary password in UTF-16, and a phrase that the format fixes.
		salt = "\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00t" + "Mighty Aphrodite"
		// usualEntry is a guess at an entry's size, to spare growing the buffer.
		usualEntry = 1400
	)
	out := append(make([]byte, 0, usualEntry*(len(certs)+1)), salt...)
	number := func(n uint32) { out = binary.BigEndian.AppendUint32(out, n) }
	text := func(s string) { out = append(binary.BigEndian.AppendUint16(out, uint16(len(s))), s...) }

	number(magic)
	number(version)
	number(uint32(len(certs)))
	for i, cert := range certs {
		number(trustedEntry)
		text("root-" + strconv.Itoa(i))
		out = binary.BigEndian.AppendUint64(out, 0) // when it was added
		text("X.509")
		number(uint32(len(cert)))
		out = append(out, cert...)
	}
	sum := sha1.Sum(out) //nolint:gosec // As above.
	return append(out[len(salt):], sum[:]...)
}
