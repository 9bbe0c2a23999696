package redact

import "encoding/binary"

// pairTable is 1 for each two bytes, read as one number, that can start a match.
type pairTable [1 << 16]uint8

func newPairTable(opens *[256]byteSet) *pairTable {
	var t pairTable
	for first := range opens {
		if opens[first] == (byteSet{}) {
			continue
		}
		for second := range 256 {
			if opens[first].has(byte(second)) {
				t[first|second<<8] = 1
			}
		}
	}
	return &t
}

// pass counts bytes at the start of p at which no match can begin. It goes eight at a time, with one branch
// for them all, so it may stop short.
func (t *pairTable) pass(p []byte) int {
	passed := 0
	for ; passed+9 <= len(p); passed += 8 {
		w := (*[9]byte)(p[passed:])
		if t.at(w[0:])|t.at(w[1:])|t.at(w[2:])|t.at(w[3:])|t.at(w[4:])|t.at(w[5:])|t.at(w[6:])|t.at(w[7:]) != 0 {
			break
		}
	}
	return passed
}

func (t *pairTable) at(p []byte) uint8 { return t[binary.LittleEndian.Uint16(p)] }
