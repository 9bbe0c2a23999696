package redact

import (
	"regexp"
	"regexp/syntax"
	"strconv"
	"sync"
	"unicode"
	"unicode/utf8"
)

type kind uint8

const (
	knownSecret kind = iota
	tokenShape
	operatorPattern
)

// rule is one compiled expression. The regexp package cannot say whether the end of a write might
// begin a match, so its compiler is used and its matcher is not.
type rule struct {
	kind kind
	name string
	prog *syntax.Prog
	// opens holds, for each byte that can start a match, the bytes that can come second.
	opens [256]byteSet
	// reach is how many bytes the rule needs held back, if that is known.
	reach int
}

func patternRules(patterns []*regexp.Regexp) []*rule {
	rules := make([]*rule, len(patterns))
	for i, pattern := range patterns {
		rules[i] = newRule(operatorPattern, "pattern-"+strconv.Itoa(i+1), parse(pattern.String()))
	}
	return rules
}

// parse reads an expression that the regexp package accepts, in either of its two dialects.
func parse(pattern string) *syntax.Regexp {
	re, err := syntax.Parse(pattern, syntax.Perl&^syntax.OneLine)
	if err != nil {
		if re, err = syntax.Parse(pattern, syntax.POSIX); err != nil {
			panic(err)
		}
	}
	return re.Simplify()
}

func newRule(kind kind, name string, re *syntax.Regexp) *rule {
	prog, _ := syntax.Compile(re) // It has no way to fail.
	r := &rule{kind: kind, name: name, prog: prog}
	firsts, _ := r.ahead(uint32(prog.Start))
	for _, first := range firsts {
		var seconds byteSet
		next, ends := r.ahead(first.Out)
		for _, inst := range next {
			seconds.merge(leadingBytes(inst))
		}
		leading := leadingBytes(first)
		for b := range 256 {
			switch {
			case !leading.has(byte(b)):
			case ends || b >= utf8.RuneSelf:
				r.opens[b] = everyByte
			default:
				r.opens[b].merge(seconds)
			}
		}
	}
	return r
}

// ahead returns the instructions that could read the next rune from pc, and whether a match could
// end there. It takes every assertion to hold.
func (r *rule) ahead(pc uint32) (readers []*syntax.Inst, ends bool) {
	seen := map[uint32]bool{}
	for todo := []uint32{pc}; len(todo) > 0; todo = todo[1:] {
		if seen[todo[0]] {
			continue
		}
		seen[todo[0]] = true
		switch inst := &r.prog.Inst[todo[0]]; inst.Op {
		case syntax.InstFail:
		case syntax.InstMatch:
			ends = true
		case syntax.InstAlt, syntax.InstAltMatch:
			todo = append(todo, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop, syntax.InstEmptyWidth:
			todo = append(todo, inst.Out)
		default:
			readers = append(readers, inst)
		}
	}
	return readers, ends
}

// leadingBytes returns the first bytes of the runes that inst reads. All bytes beyond ASCII count as one.
func leadingBytes(inst *syntax.Inst) byteSet {
	var set byteSet
	for b := range byte(utf8.RuneSelf) {
		if inst.MatchRune(rune(b)) {
			set[b/64] |= 1 << (b % 64)
		}
	}
	if len(inst.Rune) == 0 {
		return set
	}
	highest := inst.Rune[len(inst.Rune)-1]
	if len(inst.Rune) == 1 && syntax.Flags(inst.Arg)&syntax.FoldCase != 0 {
		for c := unicode.SimpleFold(inst.Rune[0]); c != inst.Rune[0]; c = unicode.SimpleFold(c) {
			highest = max(highest, c)
		}
	}
	if highest >= utf8.RuneSelf {
		set[2], set[3] = everyByte[2], everyByte[3]
	}
	return set
}

// ruleSet is rules in order of precedence, with tables that rule out most places in a stream at once.
type ruleSet struct {
	rules []*rule
	opens [256]byteSet
	// starters lists the rules that each byte can start.
	starters [256][]int32
	// offsets numbers the instructions of all rules in one sequence, of length size.
	offsets []int
	size    int
	// window is the most that is ever held back. Of a longer match, only the end is sure to be removed.
	window int64
	// pairs is opens with a byte for each bit, which is quicker to read, and worth making only for a long stream.
	pairs func() *pairTable
}

func newRuleSet(rules []*rule) *ruleSet {
	set := &ruleSet{rules: rules, window: 16 << 10}
	for i, r := range rules {
		set.offsets = append(set.offsets, set.size)
		set.size += len(r.prog.Inst)
		set.window = max(set.window, int64(r.reach))
		for b, seconds := range r.opens {
			if seconds != (byteSet{}) {
				set.opens[b].merge(seconds)
				set.starters[b] = append(set.starters[b], int32(i))
			}
		}
	}
	set.pairs = sync.OnceValue(func() *pairTable { return newPairTable(&set.opens) })
	return set
}

// skip counts the bytes at the start of p at which no match can begin.
func (s *ruleSet) skip(p []byte) int {
	const long = 4 << 10
	passed := 0
	if len(p) >= long {
		passed = s.pairs().pass(p)
	}
	for i := passed + 1; i < len(p); i++ {
		if s.opens[p[i-1]].has(p[i]) {
			return i - 1
		}
	}
	if len(p) > 0 && s.starters[p[len(p)-1]] != nil {
		return len(p) - 1
	}
	return len(p)
}

type byteSet [4]uint64

var everyByte = byteSet{1<<64 - 1, 1<<64 - 1, 1<<64 - 1, 1<<64 - 1}

func (s *byteSet) has(b byte) bool { return s[b/64]&(1<<(b%64)) != 0 }

func (s *byteSet) merge(other byteSet) {
	for i := range s {
		s[i] |= other[i]
	}
}
