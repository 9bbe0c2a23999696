package config

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/internal/textfile"
	"github.com/triplane-run/triplane/pkg/contract"
)

// Credential says where a secret is. Its value is read only by the service that uses it, as it uses it.
type Credential struct {
	FromEnv  string `json:"from_env"`
	FromFile string `json:"from_file"`
	// Authority is what the secret can do. A job is granted it if its contract covers all of that. With
	// no authority, no job ever is.
	Authority map[string]contract.Access `json:"authority"`
	// Host, Methods and Paths are the requests that the gateway adds it to.
	Host    string   `json:"host"`
	Methods []string `json:"methods"`
	Paths   []string `json:"paths"`
	// Header is "Name: value" with {secret} in it. The default is DefaultHeader.
	Header string `json:"header"`
	// BasicUser, in place of Header, sends the secret as this user's password.
	BasicUser string `json:"basic_user"`
	// GuestEnv is a variable to set in the guest, to a placeholder.
	GuestEnv string `json:"guest_env"`
	Rate     Rate   `json:"rate"`
	// PlainHTTP lets the gateway send the secret without TLS.
	PlainHTTP bool `json:"plain_http"`
}

// misnamed reports whether FromEnv is more than a name. It is then never shown, since it may hold the secret.
func (c Credential) misnamed() bool { return strings.ContainsAny(c.FromEnv, "$= ") }

// DefaultHeader is how a secret is sent unless its credential says otherwise.
const DefaultHeader = "Authorization: Bearer {secret}"

// Send returns the header that carries a credential's secret.
func (c Credential) Send(secret string) (name, value string) {
	if c.BasicUser != "" {
		return "Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte(c.BasicUser+":"+secret))
	}
	name, value, _ = strings.Cut(cmp.Or(c.Header, DefaultHeader), ":")
	return name, strings.ReplaceAll(strings.TrimSpace(value), "{secret}", secret)
}

// Rate is written like 60/m: so many requests a second, minute, hour or day. Zero is no bound.
type Rate struct {
	Requests int           `json:"-"`
	Per      time.Duration `json:"-"`
}

var rateUnits = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}

// String writes a rate as the config does.
func (r Rate) String() string {
	for unit, length := range rateUnits {
		if length == r.Per {
			return fmt.Sprintf("%d/%s", r.Requests, unit)
		}
	}
	return fmt.Sprintf("%d/%s", r.Requests, r.Per)
}

// Set implements strictyaml.Scalar.
func (r *Rate) Set(text string) error {
	count, unit, _ := strings.Cut(text, "/")
	requests, err := strconv.Atoi(strings.TrimSpace(count))
	r.Requests, r.Per = requests, rateUnits[strings.TrimSpace(unit)]
	if err != nil || r.Requests < 1 || r.Per == 0 {
		return strictyaml.Problem{Message: strictyaml.Quote(text) + " is not a rate", Fix: "write it like 60/m, with s, m, h or d"}
	}
	return nil
}

// Grants names the credentials that a contract's authority covers.
func (c *Config) Grants(terms contract.ExecutionPlane) []string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(c.Credentials)) {
		needs := c.Credentials[name].Authority
		covered := len(needs) > 0 && terms.Network.CredentialMode == contract.HostBrokered
		for resource, access := range needs {
			covered = covered && terms.Authority[resource].Covers(access)
		}
		if covered {
			names = append(names, name)
		}
	}
	return names
}

// LoanPrefix starts the name of a secret that a local command lends the executor, in place of a credential
// in the config. A contract gets one by naming it under authority.
const LoanPrefix = "lent_"

// GitSecret returns a credential as git takes it: "user:password", or a bare token.
func (c *Config) GitSecret(name string) (string, error) {
	secret, err := c.Secret(name)
	if user := c.Credentials[name].BasicUser; user != "" && err == nil {
		secret = user + ":" + secret
	}
	return secret, err
}

// Secret returns a credential's value, or nothing for an empty name.
func (c *Config) Secret(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	credential, ok := c.Credentials[name]
	if !ok {
		return "", fmt.Errorf("this server's config has no credential named %q", name)
	}
	text, where := textfile.Decode([]byte(os.Getenv(credential.FromEnv))), "the variable "+credential.FromEnv
	if credential.misnamed() {
		where = "from_env to the name of a variable, and that variable"
	}
	if credential.FromFile != "" {
		var err error
		if text, err = textfile.Read(credential.FromFile); err != nil {
			return "", fmt.Errorf("the credential %s: %w", name, err)
		}
		where = credential.FromFile
	}
	switch value := strings.TrimSpace(string(text)); {
	case value == "":
		return "", fmt.Errorf("the credential %s is empty: set %s for the server", name, where)
	case strings.ContainsRune(value, 0):
		return "", fmt.Errorf("the credential %s holds a zero byte: save %s as UTF-8", name, where)
	default:
		return value, nil
	}
}

func (c *checker) credentials() {
	for name, credential := range c.Credentials {
		field := strictyaml.Key("credentials", name)
		c.anchor(field+".from_file", &credential.FromFile)
		c.Credentials[name] = credential
		c.credential(field, credential)
		if len(credential.Authority) > 0 {
			c.credentialScope(field, credential)
		}
	}
}

func (c *checker) credential(field string, credential Credential) {
	if (credential.FromEnv == "") == (credential.FromFile == "") {
		c.report(field, "must say where the secret is", "give from_env or from_file, and not both")
	}
	if credential.misnamed() {
		c.warn(field+".from_env", "is not the name of a variable", "write the name alone, as in MODEL_KEY")
	}
	if credential.Header != "" && credential.BasicUser != "" {
		c.report(field, "has both header and basic_user", "keep one")
	}
	if strings.ContainsFunc(credential.Header, func(r rune) bool { return r > unicode.MaxASCII && unicode.IsSpace(r) }) {
		c.warn(field+".header", "holds a no-break or other unusual space, which no server takes for one", "type a plain space in its place")
	}
	if name, value, _ := strings.Cut(credential.Header, ":"); credential.Header != "" && (name == "" || !strings.Contains(value, "{secret}")) {
		c.report(field+".header", "must be a header with {secret} in its value", `write it like "`+DefaultHeader+`"`)
	}
}

// credentialScope checks what a job may do with a credential that has authority.
func (c *checker) credentialScope(field string, credential Credential) {
	for resource, access := range credential.Authority {
		if access != contract.Read && access != contract.Write {
			c.report(strictyaml.Key(field+".authority", resource), "must be read or write", "to grant it to no job, leave authority out")
		}
	}
	if credential.Host == "" {
		c.report(field+".host", "is missing", "a credential with authority is sent to one host: name it")
	} else {
		_, err := contract.ParseNetworkRule(credential.Host)
		c.reportAt(field+".host", err)
	}
	for name, list := range map[string][]string{"methods": credential.Methods, "paths": credential.Paths} {
		if list != nil && len(list) == 0 {
			c.report(field+"."+name, "is empty", "list at least one, or remove it to send the secret with any")
		}
	}
}
