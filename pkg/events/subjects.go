package events

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"strings"

	"github.com/triplane-run/triplane/internal/lazy"
)

// DefaultTenant is the tenant of a deployment that names none.
const DefaultTenant = "default"

// A tenant is in lower case because some filesystems take two names that differ in case for one folder.
var tenantForm = lazy.Regexp(`^[a-z0-9][a-z0-9_-]{0,39}$`)

// ValidTenant reports whether s can name a tenant, and so is safe in a subject or a path.
func ValidTenant(s string) bool { return tenantForm().MatchString(s) }

// Ref names a job. Every subject and every stored key has both parts in it.
type Ref struct {
	Tenant string `json:"tenant"`
	ID     string `json:"id"`
}

// String gives the two tokens that end a job's subjects.
func (r Ref) String() string { return r.Tenant + "." + r.ID }

// StatusSubject carries the job's status document, as JSON, after each change.
func (r Ref) StatusSubject() string { return "triplane.status." + r.String() }

// LogSubject holds the job's log.
func (r Ref) LogSubject() string { return "triplane.log." + r.String() }

const idLength = 20

var idForm = lazy.Regexp(`^[a-z2-7]{20}$`)

// NewID returns a random id, for a request or a job without a key.
func NewID() string { return strings.ToLower(rand.Text()[:idLength]) }

// KeyedID returns the id of the job with an idempotency key. Because the id derives from the key, the
// first append to its log settles every race. Each retry of the key is the next generation.
func KeyedID(tenant, key string, generation int) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\x00%d\x00%s", tenant, generation, key))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:idLength])
}

// ValidID reports whether s has the form of a job id, and so is safe in a subject or a path.
func ValidID(s string) bool { return idForm().MatchString(s) }
