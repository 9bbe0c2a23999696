package main

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
	"github.com/triplane-run/triplane/pkg/summary"
)

// bundles reads the evidence that arguments name: a folder is an exported bundle, and anything else a job's id. It
// calls a server only for an id.
type bundles struct {
	*cli
	keyFile string
	api     *client.Client
}

func (c *cli) bundles(command *cobra.Command) *bundles {
	b := &bundles{cli: c}
	command.Flags().StringVar(&b.keyFile, "key", "", "`file` with the public keys to verify it with; without it a job has its server's, and a folder none")
	return b
}

func isExported(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

// reach connects, the first time that an id needs it.
func (b *bundles) reach(ctx context.Context, id string) (err error) {
	if !events.ValidID(id) {
		return invalid("%s is neither a job's id nor the folder of an exported bundle", id)
	}
	if b.api == nil {
		b.api, err = b.connect(ctx)
	}
	return err
}

// summary takes the server's word for a job, unless a key was given to check it with.
func (b *bundles) summary(ctx context.Context, name string) (s *summary.Summary, err error) {
	if isExported(name) || b.keyFile != "" {
		err = b.open(ctx, name, func(found *summary.Summary, _ fs.FS) error { s = found; return nil })
		return s, err
	}
	if err := b.reach(ctx, name); err != nil {
		return nil, err
	}
	return b.api.Summary(ctx, name)
}

// open checks a whole bundle, and lends it to use.
func (b *bundles) open(ctx context.Context, name string, use func(*summary.Summary, fs.FS) error) (err error) {
	var keys receipt.Keys
	if b.keyFile != "" {
		if keys, err = readKeys(b.keyFile); err != nil {
			return err
		}
	}
	if isExported(name) {
		return lend(ctx, name, name, keys, use)
	}
	if err := b.reach(ctx, name); err != nil {
		return err
	}
	return tidily(ctx, func(ctx context.Context) error {
		dir, err := os.MkdirTemp("", "triplane-evidence-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if keys, err = b.fetch(ctx, name, dir, keys); err != nil {
			return err
		}
		return lend(ctx, name, dir, keys, use)
	})
}

// lend is open, for a bundle that is in dir.
func lend(ctx context.Context, name, dir string, keys receipt.Keys, use func(*summary.Summary, fs.FS) error) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return asInput(err)
	}
	defer root.Close()
	defer context.AfterFunc(ctx, func() { root.Close() })() // which stops whoever reads it at the next file
	s, err := summary.OfFolder(root.FS(), keys)
	if errors.Is(err, summary.ErrNotBundle) {
		return invalid("%s is %v", name, err)
	} else if err != nil {
		return err
	}
	if dir != name && s.ID != name {
		return events.Refuse(events.Damaged, "the server sent the evidence of another job than %s", name)
	}
	return use(s, root.FS())
}

// fetch exports a job's bundle, and returns the keys to check it with.
func (b *bundles) fetch(ctx context.Context, id, dir string, keys receipt.Keys) (receipt.Keys, error) {
	if err := b.api.Export(ctx, id, dir); err != nil || keys != nil {
		return keys, err
	}
	text, err := b.api.Keys(ctx)
	if err != nil {
		return nil, err
	}
	return receipt.ParseKeys(text)
}

// exitOfEvidence fails a command that has shown evidence which does not hold.
func exitOfEvidence(runs ...*summary.Summary) error {
	for _, s := range runs {
		if s.Evidence.Signature.State == summary.Broken {
			return exitFailed
		}
	}
	return nil
}
