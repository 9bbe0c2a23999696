package journal

import (
	"regexp"
	"strings"

	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

// Redactor finds secrets in the forms that they take in host names and paths.
type Redactor struct {
	// exact reads text as it was written, folded reads it in lower case, and shapes knows only well-known tokens.
	exact, folded, shapes *redact.Redactor
}

// NewRedactor returns a Redactor for the secrets, the patterns and the well-known token shapes.
func NewRedactor(secrets []redact.Secret, patterns []*regexp.Regexp) *Redactor {
	var lowered []redact.Secret
	for _, s := range secrets {
		lowered = append(lowered, redact.Secret{Name: s.Name, Value: strings.ToLower(s.Value)})
	}
	var anyCase []*regexp.Regexp
	for _, p := range patterns {
		anyCase = append(anyCase, regexp.MustCompile("(?i)"+p.String()))
	}
	return &Redactor{exact: redact.New(secrets, patterns), folded: redact.New(lowered, anyCase), shapes: redact.New(nil, nil)}
}

// host ignores case, which a name has lost by the time that it is recorded.
func (r *Redactor) host(name string) string {
	if name == "" {
		return ""
	}
	name = r.exact.String(name)
	folded := r.folded.String(strings.ToLower(r.shapes.String(strings.ToUpper(name))))
	if strings.EqualFold(folded, name) {
		return name
	}
	return folded
}

// path keeps the guest's escapes, unless they hide something.
func (r *Redactor) path(path string) string {
	if decoded := policy.Unescape(path); decoded != path {
		if redacted := r.exact.String(decoded); redacted != decoded {
			return redacted
		}
	}
	return r.exact.String(path)
}
