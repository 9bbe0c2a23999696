package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// transferTimeout bounds the wait for one chunk of a snapshot, or for the server to have stored one.
	transferTimeout = 2 * time.Minute
	// restorePatience is how long the server waits for the next chunk.
	restorePatience = 5 * time.Second
)

// Snapshot is what the server says of a stream as it copies it, and wants to be told to restore it. The
// client library has no call for either, so the parts stay as the server wrote them.
type Snapshot struct {
	Config map[string]json.RawMessage `json:"config"`
	State  json.RawMessage            `json:"state"`
}

// Streams lists the deployment's streams that exist.
func (b *Bus) Streams(ctx context.Context) ([]Stream, error) {
	return acrossElection(ctx, b, passing, func(ctx context.Context) (streams []Stream, _ error) {
		lister := b.js.StreamNames(ctx)
		for name := range lister.Name() {
			if strings.HasPrefix(name, "TRIPLANE_") {
				streams = append(streams, Stream(name))
			}
		}
		return streams, lister.Err()
	})
}

// Snapshot writes a stream's messages and consumers, in the server's own format. It has the messages up to
// the last that there was as it began, less any that were removed before it came to them.
func (b *Bus) Snapshot(ctx context.Context, stream Stream, w io.Writer) (Snapshot, error) {
	// Only a leader answers, so a request that was made in an election would wait in vain.
	if _, err := b.current(ctx, stream); err != nil {
		return Snapshot{}, fmt.Errorf("copy the stream %s: %w", stream, err)
	}
	reconnects := b.Conn.Stats().Reconnects
	chunks, err := b.Conn.SubscribeSync(b.Conn.NewInbox())
	if err != nil {
		return Snapshot{}, err
	}
	defer func() { _ = chunks.Unsubscribe() }()
	request, _ := json.Marshal(map[string]string{"deliver_subject": chunks.Subject}) // strings cannot fail
	snapshot, err := callAPI[Snapshot](ctx, b, "$JS.API.STREAM.SNAPSHOT."+string(stream), request)
	for more := true; more && err == nil; {
		more, err = copyChunk(ctx, chunks, w)
	}
	if err == nil && b.Conn.Stats().Reconnects != reconnects {
		err = errors.New("the connection broke, so a part may be missing")
	}
	if err != nil {
		return Snapshot{}, fmt.Errorf("copy the stream %s: %w", stream, err)
	}
	return snapshot, nil
}

func copyChunk(ctx context.Context, chunks *nats.Subscription, w io.Writer) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	msg, err := chunks.NextMsgWithContext(ctx)
	if err != nil {
		return false, err
	}
	if status := msg.Header.Get("Status"); status != "" && status != "204" {
		return false, fmt.Errorf("the server gave up: %s %s", status, msg.Header.Get("Description"))
	}
	if _, err = w.Write(msg.Data); err == nil && msg.Reply != "" {
		err = msg.Respond(nil)
	}
	return len(msg.Data) > 0, err
}

// Restore makes a stream that does not exist, with so many replicas, from what Snapshot wrote. It returns once
// each of them has it.
func (b *Bus) Restore(ctx context.Context, stream Stream, snapshot Snapshot, replicas int, r io.Reader) error {
	if snapshot.Config == nil {
		return fmt.Errorf("restore the stream %s: the snapshot has no config", stream)
	}
	snapshot.Config["num_replicas"] = fmt.Append(nil, replicas)
	request, err := json.Marshal(snapshot)
	if err != nil {
		return err
	}
	target, err := callAPI[struct {
		Subject string `json:"deliver_subject"`
	}](ctx, b, "$JS.API.STREAM.RESTORE."+string(stream), request)
	// An empty chunk is the last, and its answer is the verdict.
	for chunk := make([]byte, 64<<10); err == nil && len(chunk) > 0; {
		n, failure := io.ReadFull(r, chunk)
		if chunk, err = chunk[:n], failure; err == nil || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = sendChunk(ctx, b, target.Subject, chunk)
		}
	}
	if err == nil {
		err = b.checkRestored(ctx, stream, snapshot, replicas)
	}
	if err != nil {
		return fmt.Errorf("restore the stream %s: %w", stream, err)
	}
	return nil
}

// checkRestored does not take the verdict on trust. That comes when one node has the stream, and if another was
// elected meanwhile, the first then deletes its copy and the stream goes on empty.
func (b *Bus) checkRestored(ctx context.Context, stream Stream, snapshot Snapshot, replicas int) error {
	var saved jetstream.StreamState
	if err := json.Unmarshal(snapshot.State, &saved); err != nil {
		return err
	}
	var end uint64
	err := b.insist(ctx, "the replicas of "+string(stream), func(ctx context.Context) error {
		restored, err := b.current(ctx, stream)
		if err != nil {
			return err
		}
		info := restored.CachedInfo()
		if end = info.State.LastSeq; end < saved.LastSeq || replicas == 1 {
			return nil // there is nothing to wait for
		}
		return checkCopies(info.Cluster, replicas)
	})
	if err == nil && end < saved.LastSeq {
		return fmt.Errorf("NATS has it up to message %d of %d, as after an election: restore again", end, saved.LastSeq)
	}
	return err
}

// sendChunk sends again what reached nobody: a cluster may name the subject before all its nodes know who listens on it.
func sendChunk(ctx context.Context, b *Bus, subject string, chunk []byte) error {
	for deadline := time.Now().Add(restorePatience); ; {
		_, err := callAPI[struct{}](ctx, b, subject, chunk)
		if !errors.Is(err, nats.ErrNoResponders) || time.Now().After(deadline) || !Pause(ctx, 20*time.Millisecond) {
			return err
		}
	}
}

func callAPI[T any](ctx context.Context, b *Bus, subject string, request []byte) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	msg, err := b.Conn.RequestWithContext(ctx, subject, request)
	if err != nil || len(msg.Data) == 0 {
		return answer, err
	}
	var verdict struct {
		Error *jetstream.APIError `json:"error"`
	}
	if err := json.Unmarshal(msg.Data, &verdict); err != nil {
		return answer, err
	}
	if verdict.Error != nil {
		return answer, verdict.Error
	}
	return answer, json.Unmarshal(msg.Data, &answer)
}

// Drop deletes a stream, if it exists.
func (b *Bus) Drop(ctx context.Context, stream Stream) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	return b.insist(ctx, "the deletion of the stream "+string(stream), func(ctx context.Context) error {
		if err := b.js.DeleteStream(ctx, string(stream)); !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		return nil
	})
}

// SkipTo has a stream with no messages number its next one after a sequence, unless it would anyway.
func (b *Bus) SkipTo(ctx context.Context, stream Stream, sequence uint64) error {
	state, err := b.state(ctx, stream)
	if err != nil || state.LastSeq >= sequence {
		return err
	}
	if state.Msgs > 0 {
		return fmt.Errorf("the stream %s has messages", stream)
	}
	s, err := b.stream(ctx, stream)
	if err != nil {
		return err
	}
	return s.Purge(ctx, jetstream.WithPurgeSequence(sequence+1))
}
