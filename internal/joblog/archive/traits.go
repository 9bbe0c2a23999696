package archive

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"slices"
)

// Traits are the fields of a status by which a few jobs are sought among many.
type Traits struct {
	Name      string            `json:"name"`
	Submitter string            `json:"submitted_by"`
	Labels    map[string]string `json:"labels"`
}

func (t Traits) terms() (terms []string) {
	if t.Name != "" {
		terms = append(terms, "name "+t.Name)
	}
	if t.Submitter != "" {
		terms = append(terms, "submitter "+t.Submitter)
	}
	for key, value := range t.Labels {
		terms = append(terms, "label "+key+"="+value)
	}
	return terms
}

// MayHave is false only if no job of the part has all the traits that are set.
func (p Part) MayHave(t Traits) bool {
	return len(p.Traits) == 0 || !slices.ContainsFunc(t.terms(), p.Traits.lacks)
}

// bloom is a Bloom filter.
type bloom []byte

// With so many bytes, one term in 24,000 seems to be there and is not. The cap keeps the catalog quick to read.
const (
	bytesPerTerm = 3
	maxBloom     = 16 << 10
)

// summarize returns the filter of some jobs' traits.
func summarize(records []Record) bloom {
	var terms []string
	for _, r := range records {
		var t Traits
		if json.Unmarshal(r.Status, &t) == nil { // or else no list shows the job
			terms = append(terms, t.terms()...)
		}
	}
	slices.Sort(terms)
	terms = slices.Compact(terms)
	f := make(bloom, min(8+bytesPerTerm*len(terms), maxBloom))
	for _, term := range terms {
		for _, bit := range f.bits(term) {
			f[bit/8] |= 1 << (bit % 8)
		}
	}
	return f
}

func (f bloom) lacks(term string) bool {
	return slices.ContainsFunc(f.bits(term), func(bit uint32) bool { return f[bit/8]&(1<<(bit%8)) == 0 })
}

func (f bloom) bits(term string) (bits []uint32) {
	sum := sha256.Sum256([]byte(term))
	for word := range slices.Chunk(sum[:], 4) {
		bits = append(bits, binary.BigEndian.Uint32(word)%uint32(8*len(f)))
	}
	return bits
}
