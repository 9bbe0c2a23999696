package natsd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/triplane-run/triplane/internal/accounts"
)

// watch replaces a server whose store has failed. After one failed write, as to a full disk, NATS answers
// no publish to that stream until it is restarted. Its memory may then be ahead of its disk, so it is
// stopped at once, not when there is room again.
func (s *Server) watch(ctx context.Context) {
	for ctx.Err() == nil {
		current := s.current.Load()
		select {
		case <-ctx.Done():
		case err := <-current.log.diskFailure:
			s.options.Log.Error().Err(err).Msg("NATS cannot store messages: jobs wait until it can")
			current.end()
			s.restart(ctx)
		}
	}
}

func (s *Server) restart(ctx context.Context) {
	for tries := 0; ; tries++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		err := s.start()
		if err == nil {
			s.options.Log.Info().Msg("NATS stores messages again")
			return
		}
		if tries%60 == 0 {
			s.options.Log.Error().Err(err).Msg("NATS cannot start yet")
		}
	}
}

// checkRoom writes a file, which unlike the count of free blocks also tells of a quota or a read-only disk.
func checkRoom(dir string) error {
	const room = 1 << 20
	probe := filepath.Join(dir, "room")
	defer os.Remove(probe)
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		err = os.WriteFile(probe, make([]byte, room), 0o600)
	}
	if err != nil {
		return fmt.Errorf("%w: make room on that disk, and delete nothing in %s", err, dir)
	}
	return nil
}

// adoptStore finds the services' streams where a server with other accounts, or none, left them. It refuses to
// move between one node and a cluster, since a cluster deletes the streams that its peers do not know.
func (s settings) adoptStore() error {
	root := filepath.Join(s.options.StoreDir, server.JetStreamStoreDir)
	var held []string
	for _, account := range []string{server.DEFAULT_GLOBAL_ACCOUNT, accounts.Services} {
		if streams, _ := os.ReadDir(filepath.Join(root, account, "streams")); len(streams) > 0 {
			held = append(held, filepath.Join(root, account))
		}
	}
	votes, _ := fs.Glob(os.DirFS(root), "*/_js_")
	switch home := filepath.Join(root, s.account); {
	case len(held) == 0:
		return nil
	case s.clustered() && len(votes) == 0:
		return fmt.Errorf("%s is the store of a single server, which a cluster would delete: give this node another data directory, and move the jobs with `triplane backup` and `restore`", root)
	case !s.clustered() && len(votes) > 0:
		return fmt.Errorf("%s is the store of a node of a cluster: start it with that node's --nats-config", root)
	case slices.Contains(held, home):
		return nil
	default:
		return errors.Join(os.RemoveAll(home), os.Rename(held[0], home))
	}
}

// checkStreams looks for a stream that the server could not read back. It would run without it, and to
// the services every job in it would be gone. One that a crash left half made has no messages, and is removed.
// A node of a cluster gets what it lacks from the others.
func (l *life) checkStreams() error {
	if l.clustered() {
		return nil
	}
	info, err := l.Jsz(&server.JSzOptions{Accounts: true, Streams: true})
	if err != nil {
		return err
	}
	var running []string
	for _, account := range info.AccountDetails {
		for _, stream := range account.Streams {
			running = append(running, path.Join(account.Id, "streams", stream.Name))
		}
	}
	store := os.DirFS(l.StoreDir())
	stored, err := fs.Glob(store, l.account+"/streams/[^.]*")
	for _, stream := range stored {
		switch dir := filepath.Join(l.StoreDir(), stream); {
		case slices.Contains(running, stream):
		case halfMade(dir):
			err = errors.Join(err, os.RemoveAll(dir))
		default:
			err = errors.Join(err, fmt.Errorf("the stream in %s cannot be read: restore it from a backup", dir))
		}
	}
	return err
}

func halfMade(stream string) bool {
	blocks, err := os.ReadDir(filepath.Join(stream, "msgs"))
	return errors.Is(err, fs.ErrNotExist) || err == nil && !slices.ContainsFunc(blocks, func(block fs.DirEntry) bool {
		info, err := block.Info()
		return err != nil || filepath.Ext(block.Name()) == ".blk" && info.Size() > 0
	})
}
