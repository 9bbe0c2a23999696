package mcptools

import (
	"cmp"
	"context"
	"encoding/base64"
	"io"
	"io/fs"
	"strconv"
)

type readArgs struct {
	target
	Path   string `json:"path" jsonschema:"Absolute, or relative to /workspace"`
	Offset int64  `json:"offset,omitempty" jsonschema:"The byte to start from"`
}

func (t tools) read(ctx context.Context, args readArgs) (page, error) {
	id, err := t.find(ctx, args.target)
	if err != nil {
		return page{}, err
	}
	return readPage(args.Offset, func(w io.Writer) error { return t.api.ReadFile(ctx, id, args.Path, w) })
}

type writeArgs struct {
	target
	Path     string `json:"path" jsonschema:"Absolute, or relative to /workspace"`
	Content  string `json:"content"`
	Encoding string `json:"encoding,omitempty" jsonschema:"base64 if the content is given so"`
	Mode     string `json:"mode,omitempty" jsonschema:"Permission bits in octal, such as 755; by default those that the file has"`
}

type writeResult struct {
	Size int `json:"size"`
}

func (t tools) write(ctx context.Context, args writeArgs) (writeResult, error) {
	mode, err := strconv.ParseUint(cmp.Or(args.Mode, "0"), 8, 9)
	if err != nil {
		return writeResult{}, invalid("mode must be permission bits in octal, such as 644")
	}
	content := []byte(args.Content)
	switch args.Encoding {
	case "", "utf-8":
	case "base64":
		if content, err = base64.StdEncoding.DecodeString(args.Content); err != nil {
			return writeResult{}, invalid("content: %v", err)
		}
	default:
		return writeResult{}, invalid("encoding is base64, or is left out")
	}
	id, err := t.find(ctx, args.target)
	if err == nil {
		_, err = t.api.WriteFile(ctx, id, args.Path, content, fs.FileMode(mode))
	}
	return writeResult{Size: len(content)}, err
}
