package gateway

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

const websocket = "websocket"

var errWrongUpgrade = errors.New("the server switched to a protocol that was not asked for")

// upgrade returns the protocol that the request may switch to, if any. Without one, it goes on as a
// plain request, as it would to a server that ignores the offer.
//
// A WebSocket stays at the path that was judged. Anything else could carry requests of its own, and
// so needs a port on which any bytes may pass. To h2c there is no need to switch.
func (x *exchange) upgrade() string {
	to := x.in.Header.Get("Upgrade")
	switch {
	case x.in.ProtoMajor != 1 || !httpguts.HeaderValuesContainsToken(x.in.Header["Connection"], "upgrade"):
		return ""
	case strings.EqualFold(to, websocket) && x.in.Method == http.MethodGet:
		return to
	case strings.Contains(strings.ToLower(to), "h2") || x.link.step.session.broker.Guards(x.link.host):
		return ""
	case x.link.judge(x.link.ask(policy.Opaque)).Allows():
		return to
	}
	return ""
}

func (x *exchange) switchProtocols(asked string, response *http.Response) {
	server, ok := response.Body.(io.ReadWriteCloser)
	if !ok || asked == "" || !strings.EqualFold(response.Header.Get("Upgrade"), asked) {
		x.fail(errWrongUpgrade)
		return
	}
	if !strings.EqualFold(asked, websocket) {
		v, done := x.link.admit(x.link.ask(policy.Opaque))
		defer done()
		if !v.reason.Allows() {
			x.refuse(v.reason)
			return
		}
	}
	guest, buffered, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		x.fail(err)
		return
	}
	defer guest.Close()

	// An error in any of these writes shows in the copies that follow.
	x.guard.Header(response.Header)
	_, _ = fmt.Fprint(buffered, "HTTP/1.1 101 Switching Protocols\r\n")
	_ = response.Header.Write(buffered)
	_, _ = fmt.Fprint(buffered, "\r\n")
	_ = buffered.Flush()

	var both sync.WaitGroup
	both.Go(func() {
		if _, err := io.Copy(server, buffered.Reader); err != nil || closeWrite(server) != nil {
			_ = server.Close()
		}
	})
	if x.guard != nil {
		_ = x.guard.Frames(guest, server)
	} else {
		_, _ = io.Copy(guest, server)
	}
	interrupt(guest)
	_ = server.Close()
	both.Wait()
}
