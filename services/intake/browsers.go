package intake

import (
	"net/http"

	"github.com/triplane-run/triplane/services/intake/dashboard"
)

// confine keeps a browser from running, framing or embedding an answer, whatever a job put in it.
func confine(h http.Header) {
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "no-referrer")
}

func (s *Service) servePages(w http.ResponseWriter, r *http.Request) {
	confine(w.Header())
	switch err := s.gate.CheckSite(r); {
	case err != nil:
		http.Error(w, err.Error(), http.StatusForbidden)
	case r.URL.Path == "/":
		http.Redirect(w, r, dashboard.Path, http.StatusFound)
	default:
		dashboard.Serve(w, r)
	}
}
