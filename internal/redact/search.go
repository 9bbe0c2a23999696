package redact

import (
	"regexp/syntax"
	"unicode/utf8"
)

// search runs all rules over a stream, reading each byte once. Positions count from the stream's start.
type search struct {
	*ruleSet
	pos int64
	// last is the byte before pos, which is all that an assertion needs to know of the past.
	last byte
	// threads are the matches in progress, oldest first.
	threads, spare []thread
	// visited holds the position, plus one, at which each instruction last ran.
	visited []int64
	// spans are the matches that nobody has taken yet: in order, and with those that overlap joined.
	spans   []span
	matched []bool
}

type thread struct {
	start int64
	rule  int32
	pc    uint32
}

type span struct {
	start, end int64
	rule       int32
}

const endOfText rune = -1

// read advances over p, which starts at pos. It stops short of a rune that is not all there yet.
func (s *search) read(p []byte, final bool) {
	for {
		if len(s.threads) == 0 {
			if n := s.skip(p); n > 0 {
				s.pos, s.last, p = s.pos+int64(n), p[n-1], p[n:]
			}
		}
		if len(p) == 0 || !final && !utf8.FullRune(p) {
			break
		}
		for _, i := range s.starters[p[0]] {
			if rule := s.rules[i]; len(p) == 1 || rule.opens[p[0]].has(p[1]) {
				s.threads = append(s.threads, thread{start: s.pos, rule: i, pc: uint32(rule.prog.Start)})
			}
		}
		c, size := utf8.DecodeRune(p)
		s.step(c, size)
		s.pos, s.last, p = s.pos+int64(size), p[size-1], p[size:]
	}
	if final && len(s.threads) > 0 {
		s.step(endOfText, 0)
	}
}

// step offers one rune to every thread.
func (s *search) step(c rune, size int) {
	if s.visited == nil {
		s.visited, s.matched = make([]int64, s.size), make([]bool, len(s.rules))
	}
	before := rune(s.last)
	if s.pos == 0 {
		before = endOfText
	}
	holds := syntax.EmptyOpContext(before, c)
	running := s.threads
	s.threads = s.spare[:0]
	for _, t := range running {
		s.run(t, holds, c, size)
	}
	s.spare = running
}

// run follows a thread until it ends or reads the rune. Where two threads meet, the older goes on:
// whatever the younger would match, it covers.
func (s *search) run(t thread, holds syntax.EmptyOp, c rune, size int) {
	insts, visited := s.rules[t.rule].prog.Inst, s.visited[s.offsets[t.rule]:]
	for visited[t.pc] <= s.pos {
		visited[t.pc] = s.pos + 1
		inst := &insts[t.pc]
		t.pc = inst.Out
		switch inst.Op {
		case syntax.InstCapture, syntax.InstNop:
		case syntax.InstAlt, syntax.InstAltMatch:
			s.run(thread{start: t.start, rule: t.rule, pc: inst.Arg}, holds, c, size)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^holds != 0 {
				return
			}
		case syntax.InstFail:
			return
		case syntax.InstMatch:
			s.found(t, s.pos)
			return
		default:
			switch {
			case c == endOfText || !inst.MatchRune(c):
			case insts[t.pc].Op == syntax.InstMatch: // Nothing that follows can change it.
				s.found(t, s.pos+int64(size))
			default:
				s.threads = append(s.threads, t)
			}
			return
		}
	}
}

// found records a match. Joined matches are named after the first to start, and then the first rule.
func (s *search) found(t thread, end int64) {
	if end == t.start {
		return
	}
	s.matched[t.rule] = true
	joined := span{start: max(t.start, end-s.window), end: end, rule: t.rule}
	for len(s.spans) > 0 && s.spans[len(s.spans)-1].end > joined.start {
		other := s.spans[len(s.spans)-1]
		s.spans = s.spans[:len(s.spans)-1]
		joined.end = max(joined.end, other.end)
		if other.start < joined.start || other.start == joined.start && other.rule < joined.rule {
			joined.start, joined.rule = other.start, other.rule
		}
	}
	s.spans = append(s.spans, joined)
}

// settled returns the position before which no further match can start.
func (s *search) settled() int64 {
	if len(s.threads) == 0 {
		return s.pos
	}
	return max(s.threads[0].start, s.pos-s.window)
}
