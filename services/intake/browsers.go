package intake

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/dashboard"
)

// confine keeps a browser from running, framing or embedding an answer, whatever a job put in it.
func confine(h http.Header) {
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "no-referrer")
}

// checkSite refuses what a page of another site could have made a browser ask. It guards the pages, signing in and
// the use of a session. A token needs no guard, since no browser adds one by itself.
func (s *Service) checkSite(r *http.Request) error {
	host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
	// A name that its owner points at this server fails the browser's check of a certificate, and is no address.
	_, err := netip.ParseAddr(host)
	ours := r.TLS != nil || err == nil || host == "localhost" || slices.Contains(s.Config.Dashboard.Hosts, host)
	switch {
	case !ours && !vouched(r):
		return events.Refuse(events.Forbidden, "the dashboard is not served as %.100q: use the server's address, or list that name under dashboard.hosts in its config", host)
	case new(http.CrossOriginProtection).Check(r) != nil:
		return events.Refuse(events.Forbidden, "the request comes from a page of another site")
	}
	return nil
}

func (s *Service) servePages(w http.ResponseWriter, r *http.Request) {
	confine(w.Header())
	switch err := s.checkSite(r); {
	case err != nil:
		http.Error(w, err.Error(), http.StatusForbidden)
	case r.URL.Path == "/":
		http.Redirect(w, r, dashboard.Path, http.StatusFound)
	default:
		dashboard.Serve(w, r)
	}
}
