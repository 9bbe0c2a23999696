package mux

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// pair returns a session that dials, and the streams that reach its other end.
func pair(t *testing.T) (*Session, <-chan *Stream, io.Closer) {
	near, far := net.Pipe()
	t.Cleanup(func() { near.Close() })
	accepted := make(chan *Stream, 1)
	Listen(far, func(s *Stream) { accepted <- s })
	return Dial(near), accepted, near
}

func TestUnreadStreamHoldsUpNoOther(t *testing.T) {
	session, accepted, _ := pair(t)
	stuck, stuckEnd := session.Open(), <-accepted
	sent := bytes.Repeat([]byte("0123456"), window)
	written := make(chan error, 1)
	go func() {
		_, err := stuck.Write(sent)
		stuck.Close()
		written <- err
	}()

	other, otherEnd := session.Open(), <-accepted
	go func() {
		_, _ = otherEnd.Write(sent)
		otherEnd.Close()
	}()
	for _, stream := range []*Stream{other, stuckEnd} {
		require.Empty(t, written)
		got, err := io.ReadAll(stream)
		require.NoError(t, err)
		assert.Equal(t, len(sent), bytes.Count(got, []byte("0123456"))*7)
	}
	assert.NoError(t, <-written)
}

func TestEndInterruptsAWriteAndARead(t *testing.T) {
	for _, who := range []string{"this end", "the other end", "the session"} {
		session, accepted, conn := pair(t)
		stream, far := session.Open(), <-accepted
		failed := make(chan error)
		go func() {
			_, err := stream.Write(make([]byte, 2*window))
			failed <- err
		}()
		go func() {
			_, err := stream.Read(make([]byte, 1))
			failed <- err
		}()
		map[string]io.Closer{"this end": stream, "the other end": far, "the session": conn}[who].Close()
		require.Error(t, <-failed, who)
		require.Error(t, <-failed, who)
	}
}

func frame(k kind, id, count uint32) []byte {
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte{byte(k)}, id), count)
	if k == kindData {
		return append(header, make([]byte, count)...)
	}
	return header
}

func TestPeerThatBreaksTheRulesEndsTheSession(t *testing.T) {
	for want, said := range map[string][]byte{
		"over the window":            frame(kindData, 1, window+1),
		"more than its window":       append(frame(kindData, 1, window), frame(kindData, 1, 1)...),
		"unexpected frame of kind 1": frame(kindOpen, 2, 0),
		"unexpected frame of kind 9": frame(9, 1, 0),
	} {
		in, peer := io.Pipe()
		session := Dial(struct {
			io.Reader
			io.Writer
		}{in, io.Discard})
		stream := session.Open()
		go func() {
			_, _ = peer.Write(said)
			peer.Close()
		}()
		<-session.Done()
		in.Close()
		_, err := io.ReadAll(stream)
		require.ErrorContains(t, err, want)
	}
}

// The side that dials trusts nothing: a stream yields exactly its own frames up to the first breach, and no more than a window.
func FuzzPeer(f *testing.F) {
	f.Add(slices.Concat(frame(kindData, 1, 3), frame(kindData, 2, 1), frame(kindCredit, 1, window), frame(kindData, 1, 2), frame(kindOpen, 3, 0), frame(kindData, 1, 1)))
	f.Add(slices.Concat(frame(kindData, 1, 1), frame(kindClose, 1, 0), frame(kindCredit, 1, window+1)))
	f.Fuzz(func(t *testing.T, said []byte) {
		var want []byte
		for rest := said; len(rest) >= headerSize; {
			k, id, count := kind(rest[0]), binary.BigEndian.Uint32(rest[1:]), int(binary.BigEndian.Uint32(rest[5:]))
			if rest = rest[headerSize:]; k < kindData || k > kindClose || count > window {
				break
			}
			if k != kindData {
				continue
			}
			if count > len(rest) || id == 1 && len(want)+count > window {
				break
			}
			if id == 1 {
				want = append(want, rest[:count]...)
			}
			rest = rest[count:]
		}

		in, peer := io.Pipe()
		defer in.Close()
		session := Dial(struct {
			io.Reader
			io.Writer
		}{in, io.Discard})
		stream := session.Open()
		go func() {
			_, _ = peer.Write(said) // the session may not read it all
			peer.Close()
		}()
		<-session.Done()
		got, _ := io.ReadAll(stream) // it ends with the session's cause
		require.Equal(t, string(want), string(got))
		require.LessOrEqual(t, stream.room, window)
		require.Len(t, session.streams, 1)
	})
}
