package shell

import (
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

const (
	// patience bounds a call that moves no files. It outlasts the retries of a machine's client.
	patience = 5 * time.Minute
	// partSize is the most that one request uploads.
	partSize = 8 << 20
	// longestWord is well under the kernel's limit on one argument.
	longestWord = 96 << 10
	// longestLine is above what the scripts print: a mebibyte, as base64.
	longestLine = 2 << 20
	// largest is beyond any machine, and short of an overflow.
	largest = 1 << 50
)

// call is one use of the scripts. What is written to it is uploaded, for them to read as `received`.
type call struct {
	box *Box
	ctx context.Context
	// path starts the name of each of its files in the machine.
	path string
	// pending is not uploaded yet.
	pending []File
	part    []byte
	parts   int
	// keep is set for a call that outlasts its start, and removes its own files.
	keep bool
}

// newCall bounds the call's time by the bytes that it may move, and by the box's life. done must be called.
func (b *Box) newCall(ctx context.Context, size int64) (c *call, done func()) {
	const bytesPerSecond = 1 << 20
	ctx, release := b.bound(ctx)
	ctx, cancel := context.WithTimeout(ctx, patience+time.Duration(min(max(size, 0), largest)/bytesPerSecond)*time.Second)
	c = &call{box: b, ctx: ctx, path: b.nextCall()}
	return c, func() {
		cancel()
		release()
		b.mu.Lock()
		defer b.mu.Unlock()
		if !c.keep {
			b.litter = append(b.litter, c.path)
		}
	}
}

func (b *Box) nextCall() string { return fmt.Sprintf("%s/call-%d", b.base, b.calls.Add(1)) }

func (c *call) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(len(rest), partSize-len(c.part))
		if c.part, rest = append(c.part, rest[:n]...), rest[n:]; len(c.part) == partSize {
			c.endPart()
			if err := c.upload(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

// endPart must follow the last write.
func (c *call) endPart() {
	c.attach(fmt.Sprintf("part-%06d", c.parts), c.part)
	c.part, c.parts = nil, c.parts+1
}

func (c *call) attach(kind string, content []byte) {
	c.pending = append(c.pending, File{Path: c.path + "." + kind, Content: content})
}

func (c *call) upload() error {
	files := c.pending
	if c.pending = nil; len(files) == 0 {
		return nil
	}
	if err := c.box.machine.Put(c.ctx, files...); err != nil {
		return fmt.Errorf("upload to the sandbox: %w", reason(c.ctx, err))
	}
	return nil
}

// program uploads what is pending, and returns what runs a script as root.
func (c *call) program(script string) (Program, error) {
	b := c.box
	// Earlier calls' files go with this one, which saves them a request of their own.
	b.mu.Lock()
	var tidy string
	for _, p := range b.litter {
		tidy += " " + p + ".*"
	}
	b.litter = nil
	b.mu.Unlock()
	if tidy != "" {
		script = "rm -f" + tidy + "; " + script
	}
	script = fmt.Sprintf("base=%s call=%s holder=%d; . $base/box.sh; once; %s", b.base, c.path, b.holder, script)
	argv := []string{"bash", "-c", script}
	if len(script) > longestWord {
		c.attach("script", []byte(script))
		argv = []string{"bash", c.path + ".script"}
	}
	return Program{Argv: argv, Root: true}, c.upload()
}

// start is for a script that outlasts its call.
func (c *call) start(script string, input bool) (Running, error) {
	program, err := c.program(script)
	if err != nil {
		return nil, err
	}
	program.Input = input
	running, err := c.box.machine.Start(c.ctx, program)
	return running, reason(c.ctx, err)
}

// errHeard ends the following of a program that has said all that is needed.
var errHeard = errors.New("heard enough")

// reply returns the words of the one line that a short program prints.
func (b *Box) reply(ctx context.Context, p Program) ([]string, error) {
	return firstLine(ctx, nil, func(ctx context.Context, stdout, stderr io.Writer) error {
		return b.machine.Run(ctx, p, stdout, stderr)
	})
}

// firstLine returns the words of a program's first line, after which its output's writer fails with then, if that is set.
func firstLine(ctx context.Context, then error, follow func(ctx context.Context, stdout, stderr io.Writer) error) (words []string, err error) {
	var complaint tail
	err = follow(ctx, &lines{each: func(line []byte) error {
		if len(words) == 0 {
			words = strings.Fields(string(line))
		}
		return then
	}}, &complaint)
	switch {
	case err != nil && !errors.Is(err, errHeard):
		return nil, reason(ctx, err)
	case len(words) == 0:
		return nil, fmt.Errorf("the sandbox gave no answer: %q", complaint)
	case words[0] == "fail":
		message, _ := base64.StdEncoding.DecodeString(strings.Join(words[1:], "")) // what can be read of it will do
		return nil, refusalOf(string(message))
	}
	return words, nil
}

// ask calls a function of the scripts where the box's mounts are, and writes its output, which may have up to limit bytes.
func (c *call) ask(w io.Writer, limit int64, function ...string) error {
	limit = min(max(limit, 0), largest)
	program, err := c.program(fmt.Sprintf("answer %d %s", limit+1, quote(function...)))
	if err != nil {
		return err
	}
	program.Argv = append([]string{"nsenter", "--target", strconv.Itoa(c.box.holder), "--mount"}, program.Argv...)
	words, err := c.box.reply(c.ctx, program)
	var packed io.Reader
	switch {
	case err != nil:
		return err
	case len(words) == 3 && words[1] == "text":
		packed = base64.NewDecoder(base64.StdEncoding, strings.NewReader(words[2]))
	case len(words) == 2 && words[1] == "file":
		file, err := c.download(limit + limit/100 + 1<<10) // gzip adds a little to what it cannot shrink
		if err != nil {
			return err
		}
		defer file.Close()
		packed = file
	default:
		return fmt.Errorf("the sandbox gave the answer %.100q", words)
	}
	content, err := gzip.NewReader(packed)
	if err == nil {
		_, err = io.Copy(sandbox.Capped(w, limit), content)
	}
	return err
}

// download fetches the call's answer.
func (c *call) download(limit int64) (*os.File, error) {
	file, err := spooled(func(w io.Writer) error { return c.box.machine.Get(c.ctx, sandbox.Capped(w, limit), c.path+".out") })
	if err != nil {
		return nil, fmt.Errorf("download from the sandbox: %w", reason(c.ctx, err))
	}
	return file, nil
}

// do calls a function that has nothing to say.
func (b *Box) do(ctx context.Context, function ...string) error {
	c, done := b.newCall(ctx, 0)
	defer done()
	return c.ask(io.Discard, 0, function...)
}

// reason prefers the cause of a context's end to the error that came of it.
func reason(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(context.Cause(ctx), err)
}
