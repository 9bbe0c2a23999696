// Package view shows jobs to people: with colour and a live line on a terminal, as plain lines in a pipe.
package view

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/term"
)

// Colour is an ANSI style.
type Colour string

// The styles.
const (
	Plain  Colour = ""
	Bold   Colour = "1"
	Dim    Colour = "2"
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
)

// Screen is where Triplane's own words go. It keeps them apart from a job's output, which may share the
// terminal. It is safe for concurrent use.
type Screen struct {
	out              io.Writer
	terminal, colour bool
	width            int

	mu sync.Mutex
	// midLine is set while a job's output has not ended its line.
	midLine bool
	// still turns the live line off.
	still bool
	// doing is the live line, if any, and drawn says that it is on the screen.
	doing string
	since time.Time
	drawn bool
	timer *time.Timer
}

// NewScreen returns a screen that writes to out.
func NewScreen(out io.Writer) *Screen {
	s := &Screen{out: out, terminal: isTerminal(out) && os.Getenv("TERM") != "dumb"}
	s.colour = s.terminal && os.Getenv("NO_COLOR") == ""
	if s.terminal {
		s.width, _, _ = term.GetSize(int(out.(*os.File).Fd()))
	}
	return s
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Text makes what a job wrote safe to print: it cannot move the cursor or start a line of its own.
func Text(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return '\ufffd'
		}
		return r
	}, s)
}

func (s *Screen) paint(c Colour, text string) string {
	if !s.colour || c == Plain {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// Say prints one line.
func (s *Screen) Say(c Colour, format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	if s.midLine {
		fmt.Fprintln(s.out)
		s.midLine = false
	}
	fmt.Fprintln(s.out, s.paint(c, Text(fmt.Sprintf(format, args...))))
}

// Warn prints something that the user did not ask for and should know.
func (s *Screen) Warn(text string) { s.Say(Yellow, "triplane: %s", text) }

// Doing sets the live line, or takes it away if text is empty. A pipe never gets it.
func (s *Screen) Doing(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.terminal || s.still || text == s.doing {
		return
	}
	s.erase()
	s.doing, s.since = text, time.Now()
	if s.timer == nil {
		s.timer = time.AfterFunc(frame, s.draw)
	}
	s.timer.Reset(frame)
}

const frame = 120 * time.Millisecond

func (s *Screen) draw() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.doing == "" {
		return
	}
	s.timer.Reset(frame)
	if s.midLine {
		return
	}
	spinner, elapsed := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"), time.Since(s.since)
	line := []rune(fmt.Sprintf("%c %s (%s)", spinner[int(elapsed/frame)%len(spinner)], Text(s.doing), elapsed.Truncate(time.Second)))
	if s.width > 0 {
		line = line[:min(len(line), s.width-1)] // a line that wraps cannot be erased
	}
	fmt.Fprint(s.out, "\r\x1b[K", s.paint(Dim, string(line)))
	s.drawn = true
}

func (s *Screen) erase() {
	if s.drawn {
		fmt.Fprint(s.out, "\r\x1b[K")
		s.drawn = false
	}
}

// Through returns a writer that passes a job's output to w unchanged.
func (s *Screen) Through(w io.Writer) io.Writer {
	if file, ok := w.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
			// The pipe's reader may print to the terminal too, in the middle of the live line.
			s.Doing("")
			s.mu.Lock()
			s.still = true
			s.mu.Unlock()
		}
	}
	return through{screen: s, w: w, shared: sameFile(w, s.out)}
}

func sameFile(a, b io.Writer) bool {
	var infos []os.FileInfo
	for _, w := range []io.Writer{a, b} {
		if file, ok := w.(*os.File); ok {
			if info, err := file.Stat(); err == nil {
				infos = append(infos, info)
			}
		}
	}
	return a == b || len(infos) == 2 && os.SameFile(infos[0], infos[1])
}

type through struct {
	screen *Screen
	w      io.Writer
	// shared is set if w is the screen itself.
	shared bool
}

func (t through) Write(p []byte) (int, error) {
	if t.shared && len(p) > 0 {
		t.screen.mu.Lock()
		defer t.screen.mu.Unlock()
		t.screen.erase()
		t.screen.midLine = p[len(p)-1] != '\n'
	}
	return t.w.Write(p)
}
