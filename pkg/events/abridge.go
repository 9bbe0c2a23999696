package events

import (
	"encoding/json"
	"strings"

	"github.com/triplane-run/triplane/pkg/contract"
)

const (
	longestText = 1 << 10
	// problemsRoom is counted as JSON, in which one byte may become six. The message repeats the problems.
	problemsRoom = 30 << 10
)

// Abridged returns the refusal as a caller is sent it: in under 64 KiB of JSON, whatever it quotes.
func (e *Error) Abridged() *Error {
	short := &Error{Code: e.Code, Message: elide(e.Message), RetryAfter: e.RetryAfter}
	room := problemsRoom
	for _, p := range e.Problems {
		p.File, p.Field, p.Message, p.Fix = elide(p.File), elide(p.Field), elide(p.Message), elide(p.Fix)
		text, _ := json.Marshal(p) // strings cannot fail
		if room -= len(text); room < 0 {
			short.Problems = append(short.Problems, contract.Problem{Message: "there are more problems", Fix: "fix those above first"})
			break
		}
		short.Problems = append(short.Problems, p)
	}
	if len(e.Problems) > 0 && e.Message == e.Problems.Error() {
		short.Message = short.Problems.Error()
	}
	return short
}

// elide drops the middle of a long text, since the cause is at its start and the remedy at its end.
func elide(text string) string {
	if len(text) <= longestText {
		return text
	}
	return strings.ToValidUTF8(text[:longestText/2]+"..."+text[len(text)-longestText/2:], "")
}
