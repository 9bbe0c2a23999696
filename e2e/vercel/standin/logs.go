//go:build linux

package standin

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"unicode/utf8"
)

// largestLog bounds what the server keeps of one command's output. Vercel states no such limit.
const largestLog = 256 << 20

type chunk struct {
	Stream string `json:"stream"`
	Data   string `json:"data"`
}

// journal is all of a command's output.
type journal struct {
	mu     sync.Mutex
	chunks []chunk
	size   int
	// grown is closed and replaced at each chunk.
	grown chan struct{}
}

func newJournal() *journal { return &journal{grown: make(chan struct{})} }

func (j *journal) add(stream, data string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if data == "" || j.size > largestLog {
		return
	}
	j.chunks, j.size = append(j.chunks, chunk{stream, data}), j.size+len(data)
	close(j.grown)
	j.grown = make(chan struct{})
}

func (j *journal) since(i int) (chunks []chunk, full bool, grown <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.chunks[i:], j.size > largestLog, j.grown
}

// text turns a stream's bytes into text: each that is not UTF-8 becomes U+FFFD.
type text struct {
	log    *journal
	stream string
	// held is the start of a character.
	held []byte
}

func (t *text) Write(p []byte) (int, error) {
	t.held = append(t.held, p...)
	whole := len(t.held)
	for i := max(whole-utf8.UTFMax+1, 0); i < whole; i++ {
		if !utf8.FullRune(t.held[i:]) {
			whole = i
		}
	}
	t.add(whole)
	return len(p), nil
}

func (t *text) flush() { t.add(len(t.held)) }

func (t *text) add(n int) {
	data := string(t.held[:n])
	if !utf8.ValidString(data) {
		data = string([]rune(data))
	}
	t.log.add(t.stream, data)
	t.held = append(t.held[:0], t.held[n:]...)
}

// join takes the first chunks of one stream as one. So a replay is cut up otherwise than the live stream was.
func join(chunks []chunk) (joined chunk, count int) {
	const enough = 16 << 10
	var data strings.Builder
	for ; count < len(chunks) && chunks[count].Stream == chunks[0].Stream && data.Len() < enough; count++ {
		data.WriteString(chunks[count].Data)
	}
	return chunk{chunks[0].Stream, data.String()}, count
}

// stream is an answer of JSON lines. Its methods report whether it is still open.
type stream struct {
	*call
	open bool
	sent int
}

func (c *call) stream() *stream {
	s := &stream{call: c, open: c.begin(http.StatusOK, "application/x-ndjson")}
	if s.open {
		c.write(nil)
		s.suffer(false)
	}
	return s
}

func (s *stream) send(line any) bool {
	if s.open {
		data, _ := json.Marshal(line) // strings and numbers
		s.write(append(data, '\n'))
		s.sent++
		s.suffer(false)
	}
	return s.open
}

// suffer lets the call's fault strike if it is due, or if this is its last chance.
func (s *stream) suffer(last bool) {
	if !s.open || !last && s.sent < cmp.Or(s.fault.Lines, 1) {
		return
	}
	switch s.fault.Kind {
	case CutStream:
		s.write([]byte(`{"stream":"stdout","da`))
		hangUp()
	case EndStream:
		s.open = false
	case StreamClosed:
		s.abort(errStreamClosed)
	}
}

func (s *stream) abort(why *refusal) {
	s.fault = Fault{}
	s.send(struct {
		Stream string   `json:"stream"`
		Data   *refusal `json:"data"`
	}{"error", why})
	s.open = false
}

// follow sends a command's output from its start, if wanted, and waits for its end.
func (s *stream) follow(cmd *command, output bool) bool {
	for next := 0; s.open; {
		ended := cmd.view().ExitCode != nil
		chunks, full, grown := cmd.log.since(next)
		switch {
		case cmd.guest.halted():
			s.abort(errStreamClosed)
		case s.r.Context().Err() != nil:
			hangUp()
		case output && len(chunks) > 0:
			line, count := join(chunks)
			next += count
			s.send(line)
		case output && full:
			s.abort(refuse(0, "standin_log_full", "The stand-in keeps %d bytes of a command's output", largestLog))
		case ended:
			s.suffer(true)
			return s.open
		default:
			select {
			case <-grown:
			case <-cmd.ended:
			case <-cmd.guest.over:
			case <-s.r.Context().Done():
			}
		}
	}
	return false
}
