package auth

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
)

// CheckSite refuses what a page of another site could have made a browser ask. It guards the pages, signing in and
// the use of a session. A token needs no guard, since no browser adds one by itself.
func (g *Gate) CheckSite(r *http.Request) error {
	host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
	// A name that its owner points at this server fails the browser's check of a certificate, and is no address.
	_, err := netip.ParseAddr(host)
	ours := r.TLS != nil || err == nil || host == "localhost" || slices.Contains(g.config.Dashboard.Hosts, host)
	switch {
	case !ours && !vouched(r):
		return events.Refuse(events.Forbidden, "the dashboard is not served as %.100q: use the server's address, or list that name under dashboard.hosts in its config", host)
	case new(http.CrossOriginProtection).Check(r) != nil:
		return events.Refuse(events.Forbidden, "the request comes from a page of another site")
	}
	return nil
}
