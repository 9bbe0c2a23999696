package gateway

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/gateway/ca"
)

const hang = 30 * time.Second

func tcpPair(t *testing.T) (near, far net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	near, err = net.Dial("tcp", l.Addr().String())
	require.NoError(t, err)
	far, err = l.Accept()
	require.NoError(t, err)
	for _, conn := range []net.Conn{near, far} {
		t.Cleanup(func() { _ = conn.Close() })
		require.NoError(t, conn.SetDeadline(time.Now().Add(hang)))
	}
	return near, far
}

func TestASurgeEndsWhenNoBatchComes(t *testing.T) {
	near, far := tcpPair(t)
	mark := func() (bytes int) {
		control(near, func(fd int) { bytes, _ = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT) })
		return bytes
	}
	s := &surge{conn: near, lull: time.AfterFunc(hang, func() {})} // one that ends nothing, so that the mark can be seen
	s.found(batch - 1)
	require.Equal(t, 1, mark())
	s.found(batch)
	require.Greater(t, mark(), 1)

	s.lull = nil
	s.found(batch)
	go far.Write([]byte("tail")) //nolint:errcheck // The read shows a failure.
	_, err := io.ReadFull(near, make([]byte, len("tail")))
	require.NoError(t, err)
	assert.Eventually(t, func() bool { return mark() == 1 && !s.on.Load() }, hang, time.Millisecond)
}

// tap counts writes, and keeps them from the connection while it has a place for them.
type tap struct {
	net.Conn
	writes int
	keep   *bytes.Buffer
}

func (c *tap) Write(p []byte) (int, error) {
	if c.writes++; c.keep != nil {
		return c.keep.Write(p)
	}
	return c.Conn.Write(p)
}

// tlsPair has full records from the first.
func tlsPair(t *testing.T) (reader, writer *gatheredTLS, wire *tap) {
	authority, err := ca.New()
	require.NoError(t, err)
	cert, err := authority.Issue("api.test")
	require.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority.PEM())

	near, far := tcpPair(t)
	wire = &tap{Conn: far}
	reader = gatherTLS(near, tls.Client, &tls.Config{RootCAs: roots, ServerName: "api.test"})
	writer = gatherTLS(wire, tls.Server, &tls.Config{Certificates: []tls.Certificate{*cert}, DynamicRecordSizingDisabled: true})
	shaken := make(chan error)
	go func() { shaken <- writer.Handshake() }()
	require.NoError(t, reader.Handshake())
	require.NoError(t, <-shaken)
	wire.writes = 0
	return reader, writer, wire
}

func TestRecordsGoTogetherAndNoneWaitsForALaterOne(t *testing.T) {
	reader, writer, wire := tlsPair(t)
	sent := make([]byte, 4*largestRecord)
	rand.Read(sent)
	wire.keep = new(bytes.Buffer)
	_, err := writer.Write(sent)
	require.NoError(t, err)
	assert.Equal(t, 1, wire.writes)

	// The last record lacks its end.
	most := wire.keep.Len() - 1
	_, err = wire.Conn.Write(wire.keep.Next(most))
	require.NoError(t, err)
	require.Eventually(t, func() bool { return waiting(reader.under.Conn) == most }, hang, time.Millisecond)
	got := make([]byte, len(sent))
	n, err := reader.Read(got)
	require.NoError(t, err)
	require.Greater(t, n, largestRecord)
	require.Less(t, n, len(sent))

	_, err = wire.keep.WriteTo(wire.Conn)
	require.NoError(t, err)
	_, err = io.ReadFull(reader, got[n:])
	require.NoError(t, err)
	assert.Equal(t, sent, got)
}

func TestAGatheredWriteThatWasNotSentFails(t *testing.T) {
	_, writer, wire := tlsPair(t)
	require.NoError(t, wire.Close())
	for _, size := range []int{2 * largestRecord, 2 * batch} {
		n, err := writer.Write(make([]byte, size))
		require.ErrorIs(t, err, net.ErrClosed)
		assert.Zero(t, n)
	}
}

// sizeNoter keeps the size of the largest write.
type sizeNoter struct {
	io.Writer
	largest int
}

func (w *sizeNoter) Write(p []byte) (int, error) {
	w.largest = max(w.largest, len(p))
	return w.Writer.Write(p)
}

func TestStalledTransfersHoldOnlySoManyBatches(t *testing.T) {
	sent := make([]byte, 2<<20)
	rand.Read(sent)
	largestWrite := func() int {
		var got bytes.Buffer
		dst := &sizeNoter{Writer: &got}
		require.NoError(t, copyBody(dst, bytes.NewReader(sent)))
		require.True(t, bytes.Equal(sent, got.Bytes()))
		return dst.largest
	}
	var stalled []*io.PipeReader
	var copies sync.WaitGroup
	for range mostBatches {
		r, w := io.Pipe()
		stalled = append(stalled, r)
		copies.Go(func() { assert.ErrorIs(t, copyBody(w, bytes.NewReader(sent)), io.ErrClosedPipe) })
		_, err := io.CopyN(io.Discard, r, 1<<20+1)
		require.NoError(t, err)
	}
	assert.Equal(t, len(buffer{}), largestWrite())
	_, writer, wire := tlsPair(t)
	wire.keep = new(bytes.Buffer)
	_, err := writer.Write(sent[:4*largestRecord])
	require.NoError(t, err)
	assert.Equal(t, 4, wire.writes)

	for _, r := range stalled {
		r.Close()
	}
	copies.Wait()
	assert.Equal(t, batch, largestWrite())
}
