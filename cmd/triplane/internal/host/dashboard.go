package host

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/services/intake"
	"github.com/triplane-run/triplane/services/intake/dashboard"
)

// porch is where a browser on this machine reaches intake: at Listen or, without that, at a port on loopback that is
// opened when it is first wanted.
type porch struct {
	api *intake.Service
	// url is empty while nothing listens.
	mu  sync.Mutex
	url string
	// opened takes that port, and vacate gives it up.
	opened chan net.Listener
	vacate func()
}

// browsable gives a URL at which a listener on every address is reached.
func browsable(listening string) string {
	address, err := url.Parse(listening)
	if err != nil || !net.ParseIP(address.Hostname()).IsUnspecified() {
		return listening
	}
	return address.Scheme + "://localhost:" + address.Port()
}

// openPorch returns the URL. It takes the port that it had last, so that open pages and their sessions outlive a restart.
func (h *Host) openPorch() (string, error) {
	p := h.porch
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.url != "" {
		return p.url, nil
	}
	_, port, _ := strings.Cut(h.Data.Noted(datadir.DashboardURL), "http://127.0.0.1:")
	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	if err != nil {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return "", err
	}
	address := listener.Addr().String()
	if p.vacate, err = h.announce(address, datadir.DashboardURL, "http://"+address); err != nil {
		return "", errors.Join(err, listener.Close())
	}
	p.url = "http://" + address
	p.opened <- listener
	return p.url, nil
}

func (h *Host) servePorch(ctx context.Context) error {
	select {
	case listener := <-h.porch.opened:
		defer h.porch.vacate()
		return h.serveHTTP(ctx, map[net.Listener]http.Handler{listener: h.porch.api})
	case <-ctx.Done():
		return nil
	}
}

// showPorch answers `triplane dashboard`.
func (h *Host) showPorch(w http.ResponseWriter, _ *http.Request) {
	address, err := h.openPorch()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_, _ = io.WriteString(w, address) // fails only if the caller has gone
}

// DashboardLink returns the dashboard's URL, once the host is ready. It signs the operator in, unless it could end up
// in the log of a server that a team shares: private says that only the operator will see it.
func (h *Host) DashboardLink(ctx context.Context, private bool) (string, error) {
	address, err := h.openPorch()
	if err != nil {
		return "", err
	}
	name, _, _ := net.SplitHostPort(h.Listen)
	shared := len(h.Config.Tenants) > 0 || len(h.Config.OIDC) > 0 || h.Config.TLS.BehindProxy || h.Listen != "" && !config.Loopback(name)
	if shared && !private {
		return address + dashboard.Path, nil
	}
	link, err := h.porch.api.OperatorLink(ctx)
	return address + link.Path, err
}
