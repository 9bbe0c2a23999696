package relay

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// These are set aside for documentation. The tests' jail leads every address to its own loopback sockets.
var (
	server   = netip.MustParseAddrPort("192.0.2.1:80")
	resolver = netip.MustParseAddrPort("[2001:db8::1]:53")
)

// jail stands in for the trap that the host's end dials into.
type jail struct {
	testing.TB
	tcp    *net.TCPListener
	udp    *net.UDPConn
	dialed chan netip.AddrPort
	// stream is the guest's end, and ended yields what Serve returned.
	stream net.Conn
	ended  chan error
}

func listen(t testing.TB) *net.TCPListener {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func newJail(t testing.TB, silence time.Duration) *jail {
	udp, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	guest, host := net.Pipe()
	j := &jail{TB: t, tcp: listen(t), udp: udp, dialed: make(chan netip.AddrPort, 2*mostOpen), stream: guest, ended: make(chan error, 1)}
	go func() { j.ended <- Serve(host, j.dial, silence) }()
	t.Cleanup(func() {
		guest.Close()
		udp.Close()
	})
	return j
}

func (j *jail) dial(network string, address netip.AddrPort) (net.Conn, error) {
	j.dialed <- address
	if network == "udp" {
		return net.Dial(network, j.udp.LocalAddr().String())
	}
	return net.Dial(network, j.tcp.Addr().String())
}

func (j *jail) accept(listener *net.TCPListener) *net.TCPConn {
	conn, err := listener.AcceptTCP()
	require.NoError(j, err)
	j.Cleanup(func() { conn.Close() })
	return conn
}

// catch returns a program's connection, and the end of it that the guest's trap would have.
func (j *jail) catch() (program, caught *net.TCPConn) {
	trap := listen(j)
	program, err := net.DialTCP("tcp", nil, trap.Addr().(*net.TCPAddr))
	require.NoError(j, err)
	j.Cleanup(func() { program.Close() })
	return program, j.accept(trap)
}

// connect returns both ends of a relayed connection.
func (j *jail) connect(g *Guest) (program, gateway *net.TCPConn) {
	program, caught := j.catch()
	g.ServeTCP(caught, server)
	_, err := g.Ping()
	require.NoError(j, err)
	require.Equal(j, server, <-j.dialed)
	return program, j.accept(j.tcp)
}

func newGuest(t testing.TB) (*Guest, *jail) {
	j := newJail(t, time.Hour)
	return NewGuest(j.stream), j
}

func TestEachDirectionEndsOnItsOwn(t *testing.T) {
	g, j := newGuest(t)
	program, gateway := j.connect(g)
	content := make([]byte, 40*window+1)
	_, _ = rand.Read(content)
	for _, way := range [][2]*net.TCPConn{{program, gateway}, {gateway, program}} {
		go func() {
			_, err := way[0].Write(content)
			assert.NoError(t, errors.Join(err, way[0].CloseWrite()))
		}()
		got, err := io.ReadAll(way[1])
		require.NoError(t, err)
		assert.True(t, bytes.Equal(content, got))
	}
	assert.Eventually(t, func() bool { return len(g.all()) == 0 }, time.Minute, time.Millisecond)
}

func TestAResetIsNotAnEnd(t *testing.T) {
	g, j := newGuest(t)
	for _, fromGateway := range []bool{true, false} {
		to, from := j.connect(g)
		if !fromGateway {
			to, from = from, to
		}
		_, err := from.Write([]byte("half"))
		require.NoError(t, errors.Join(err, from.SetLinger(0), from.Close()))
		got, err := io.ReadAll(to)
		assert.Equal(t, "half", string(got))
		require.ErrorIs(t, err, syscall.ECONNRESET)
	}
}

func TestWritingToAPeerThatHasGoneFails(t *testing.T) {
	g, j := newGuest(t)
	program, gateway := j.connect(g)
	require.NoError(t, errors.Join(program.Close(), gateway.SetDeadline(time.Now().Add(time.Minute))))
	var err error
	for err == nil {
		_, err = gateway.Write(make([]byte, 1<<10))
	}
	assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestAStalledConnectionHoldsUpNoOther(t *testing.T) {
	g, j := newGuest(t)
	_, stalled := j.connect(g)
	go stalled.Write(make([]byte, 64<<20)) //nolint:errcheck // nobody reads it
	require.Eventually(t, func() bool {
		p := g.all()[0]
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.room == 0
	}, time.Minute, time.Millisecond)
	program, gateway := j.connect(g)
	_, err := gateway.Write([]byte("ok"))
	require.NoError(t, errors.Join(err, gateway.Close()))
	got, err := io.ReadAll(program)
	require.NoError(t, err)
	assert.Equal(t, "ok", string(got))
}

func TestALookupIsAnswered(t *testing.T) {
	g, j := newGuest(t)
	go func() {
		packet := make([]byte, 100)
		n, from, err := j.udp.ReadFrom(packet)
		assert.NoError(t, err)
		_, err = j.udp.WriteTo(append(packet[:n], '!'), from)
		assert.NoError(t, err)
	}()
	assert.Equal(t, "name!", string(g.ServeDNS([]byte("name"), resolver)))
	assert.Equal(t, resolver, <-j.dialed)
}

func TestSettleWaitsForTheHostAndNotForAnswers(t *testing.T) {
	g, j := newGuest(t)
	const each = 30
	g.Settle(func() {
		for range each {
			program, caught := j.catch()
			program.Close()
			g.ServeTCP(caught, server)
			assert.Nil(t, g.ServeDNS([]byte("unanswered"), resolver))
		}
	})
	assert.Len(t, j.dialed, 2*each)
}

func TestPingTellsTheTimeUntilTheHostHasGone(t *testing.T) {
	g, j := newGuest(t)
	before := time.Now()
	now, err := g.Ping()
	require.NoError(t, err)
	assert.WithinRange(t, now, before, time.Now())
	j.stream.Close()
	_, err = g.Ping()
	assert.Error(t, err)
}

func TestASilentGuestIsGivenUp(t *testing.T) {
	require.ErrorIs(t, <-newJail(t, time.Millisecond).ended, os.ErrDeadlineExceeded)

	deaf := newJail(t, 50*time.Millisecond)
	_, _ = deaf.stream.Write(encode(frame{kind: kindPing})) // and never reads the pong
	assert.ErrorIs(t, <-deaf.ended, os.ErrDeadlineExceeded)
}

// The tests below speak the protocol directly, as root in a guest could.

func encode(frames ...frame) (stream []byte) {
	for _, f := range frames {
		stream = f.appendTo(stream)
	}
	return stream
}

func open(id uint32, address string) frame {
	return frame{kindOpen, id, encodeAddress(netip.MustParseAddrPort(address))}
}

// speak returns the ids of the connections that the host has reset by the time it has read the frames.
func (j *jail) speak(frames ...frame) (reset []uint32) {
	go j.stream.Write(encode(append(frames, frame{kind: kindPing})...)) //nolint:errcheck // the read fails as well
	for l := newLink(j.stream); ; {
		f, err := l.receive()
		require.NoError(j, err)
		switch f.kind {
		case kindReset:
			reset = append(reset, f.id)
		case kindPong:
			return reset
		}
	}
}

func TestTheJailsOwnAddressesAreNotDialled(t *testing.T) {
	j := newJail(t, time.Hour)
	lookup := frame{kindLookup, 9, encodeAddress(netip.MustParseAddrPort("127.0.0.1:53"))}
	reset := j.speak(open(1, "127.0.0.1:4"), open(2, "[::1]:80"), open(3, "[::ffff:127.9.9.9]:80"), open(4, "0.0.0.0:80"), open(5, "[::]:80"), lookup)
	assert.Equal(t, []uint32{1, 2, 3, 4, 5}, reset)
	assert.Empty(t, j.dialed)
}

func TestConnectionsAreBounded(t *testing.T) {
	l := newLink(&bytes.Buffer{})
	for id := range uint32(mostOpen) {
		require.True(t, l.add(newPipe(l, id, nil)))
	}
	j := newJail(t, time.Hour)
	require.NoError(t, (&host{link: l, dial: j.dial}).handle(open(mostOpen, server.String())))
	refusal, err := l.receive()
	require.NoError(t, err)
	assert.Equal(t, frame{kindReset, mostOpen, []byte{}}, refusal)
	assert.Len(t, l.all(), mostOpen)
}

var breaches = map[string][]byte{
	"an unknown kind":         encode(frame{kind: 0}),
	"the host's own kind":     encode(frame{kind: kindPong}),
	"a frame that is too big": encode(frame{kindData, 1, make([]byte, largestPayload+1)}),
	"a short address":         encode(frame{kindOpen, 1, []byte{1}}),
	"an id in use":            encode(open(1, server.String()), open(1, server.String())),
	"UDP to another port":     encode(frame{kindLookup, 1, encodeAddress(server)}),
	"a lookup too big":        encode(frame{kindLookup, 1, append(encodeAddress(resolver), make([]byte, largestPacket+1)...)}),
	"credit from nowhere":     encode(open(1, server.String()), frame{kindCredit, 1, []byte{0xff, 0xff, 0xff, 0xff}}),
	"credit of no size":       encode(open(1, server.String()), frame{kind: kindCredit, id: 1}),
	"data after the end":      encode(open(1, server.String()), frame{kind: kindFinish, id: 1}, frame{kindData, 1, []byte{1}}),
}

func TestABreachEndsTheRelay(t *testing.T) {
	for name, stream := range breaches {
		j := newJail(t, time.Minute)
		go io.Copy(io.Discard, j.stream) //nolint:errcheck // it ends with the relay
		_, _ = j.stream.Write(stream)    // the host may not read it all
		require.ErrorIs(t, <-j.ended, ErrProtocol, name)
	}
}

func TestDataWithoutCreditIsNotKept(t *testing.T) {
	j := newJail(t, time.Minute)
	go io.Copy(io.Discard, j.stream) //nolint:errcheck // it ends with the relay
	_, err := j.stream.Write(encode(open(1, server.String())))
	require.NoError(t, err)
	gateway := j.accept(j.tcp) // which reads nothing, so no more than its socket's buffers can be owed
	for range 4096 {
		if _, err = j.stream.Write(encode(frame{kindData, 1, make([]byte, largestPayload)})); err != nil {
			break
		}
	}
	require.ErrorIs(t, <-j.ended, ErrProtocol)
	gateway.Close()
}

func TestAnswersThatAreNotReadDoNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guest, host := net.Pipe()
		defer guest.Close()
		asked := make(chan net.Conn, 2)
		go Serve(host, func(string, netip.AddrPort) (net.Conn, error) { //nolint:errcheck // it ends with the stream
			near, far := net.Pipe()
			go io.Copy(io.Discard, far) //nolint:errcheck // it ends with the lookup
			asked <- far
			return near, nil
		}, time.Minute)
		lookUp := func(id uint32) {
			_, err := guest.Write(encode(frame{kindLookup, id, append(encodeAddress(resolver), '?')}))
			require.NoError(t, err)
			synctest.Wait()
		}

		lookUp(1)
		_, err := (<-asked).Write([]byte("!"))
		require.NoError(t, err)
		lookUp(2)
		require.Empty(t, asked, "the first answer is still unread")

		answer, err := newLink(guest).receive()
		require.NoError(t, err)
		assert.Equal(t, frame{kindAnswer, 1, []byte("!")}, answer)
		synctest.Wait()
		assert.Len(t, asked, 1)
	})
}

func FuzzServe(f *testing.F) {
	for _, stream := range breaches {
		f.Add(stream[:min(len(stream), 100)])
	}
	f.Add(encode(open(1, server.String()), frame{kindData, 1, []byte("a")}, frame{kindLookup, 2, encodeAddress(resolver)},
		frame{kind: kindPing}, frame{kind: kindFinish, id: 1}, frame{kind: kindReset, id: 1}))
	f.Fuzz(func(t *testing.T, stream []byte) {
		j := newJail(t, time.Minute)
		guest, host := net.Pipe()
		var forbidden atomic.Bool
		dial := func(network string, address netip.AddrPort) (net.Conn, error) {
			if address.Addr().IsLoopback() || network == "udp" && address.Port() != dnsPort {
				forbidden.Store(true)
			}
			if len(j.dialed) > 20 {
				return nil, syscall.EMFILE
			}
			return j.dial(network, address)
		}
		go io.Copy(io.Discard, guest) //nolint:errcheck // it ends with the relay
		go func() {
			_, _ = guest.Write(stream) // the host may not read it all
			guest.Close()
		}()
		err := Serve(host, dial, time.Minute)
		ends := []error{ErrProtocol, io.EOF, io.ErrUnexpectedEOF, io.ErrClosedPipe}
		assert.True(t, slices.ContainsFunc(ends, func(end error) bool { return errors.Is(err, end) }), err)
		assert.False(t, forbidden.Load())
	})
}
