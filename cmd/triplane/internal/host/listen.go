package host

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/rs/zerolog"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/textfile"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/tokens"
)

// checkListen refuses an address at which tokens would cross a network in the clear.
func (h *Host) checkListen() error {
	if h.Listen == "" {
		return nil
	}
	name, _, err := net.SplitHostPort(h.Listen)
	if err != nil {
		return events.Refuse(events.Invalid, "--listen %s is not an address such as 127.0.0.1:7700", h.Listen)
	}
	if !config.Loopback(name) && h.Config.TLS.CertFile == "" && !h.Config.TLS.BehindProxy {
		return events.Refuse(events.Invalid, "--listen %s needs TLS: set tls.cert_file and tls.key_file in the config, "+
			"or tls.behind_proxy if a proxy ends it, or give a loopback address such as 127.0.0.1:7700", h.Listen)
	}
	return nil
}

// operatorTokens returns the server's TRIPLANE_TOKEN and the config's credential or, with neither, the directory's token.
func (h *Host) operatorTokens() ([]string, error) {
	const shortest = 16
	if h.Listen == "" {
		return nil, nil
	}
	named, err := h.Config.Secret(h.Config.Operator.Credential)
	given := slices.DeleteFunc([]string{strings.TrimSpace(string(textfile.Decode([]byte(h.Token)))), named}, func(token string) bool { return token == "" })
	switch {
	case err != nil:
		return nil, err
	case named != "" && len(named) < shortest:
		return nil, events.Refuse(events.Invalid, "the operator's credential could be guessed: give it at least %d random characters", shortest)
	case slices.ContainsFunc(given, func(token string) bool { return strings.HasPrefix(token, tokens.Prefix) }):
		return nil, events.Refuse(events.Invalid, "the server's TRIPLANE_TOKEN, or the operator's credential, is a tenant's token, whose holder would become the operator: unset it")
	case len(given) > 0:
		return given, nil
	}
	own, err := h.Data.Token(datadir.APIToken)
	h.Log.Info().Str("token_file", h.Data.Path(datadir.Run, datadir.APIToken)).Msg("the operator's token is the data directory's")
	return []string{own}, err
}

func (h *Host) listenTCP() (listener net.Listener, url string, err error) {
	if listener, err = net.Listen("tcp", h.Listen); err != nil {
		return nil, "", err
	}
	url = "http://" + listener.Addr().String()
	if h.Config.TLS.CertFile != "" {
		c := &certificate{files: h.Config.TLS, log: h.Log}
		if err := c.reload(); err != nil {
			listener.Close()
			return nil, "", events.Refuse(events.Invalid, "tls: %v", err)
		}
		listener = tls.NewListener(listener, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: c.current})
		url = "https://" + listener.Addr().String()
	}
	h.Log.Info().Str("url", url).Msg("the API listens")
	return listener, url, nil
}

// certificate follows its files, so that renewing it takes no restart.
type certificate struct {
	files config.TLS
	log   zerolog.Logger

	mu   sync.Mutex
	pair *tls.Certificate
	// read is the content of both files, when they were last read.
	read string
}

// current keeps the last good pair while the files do not make one, as between the writing of the two.
func (c *certificate) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.reload(); err != nil {
		c.log.Warn().Err(err).Msg("the API keeps its earlier certificate")
	}
	return c.pair, nil
}

// reload reports each fault once. Reading two small files costs less than the handshake that follows.
func (c *certificate) reload() error {
	chain, chainErr := textfile.Read(c.files.CertFile)
	key, keyErr := textfile.Read(c.files.KeyFile)
	read := string(chain) + "\x00" + string(key)
	if read == c.read {
		return nil
	}
	c.read = read
	pair, err := tls.X509KeyPair(chain, key)
	if err = cmp.Or(chainErr, keyErr, err); err != nil {
		return fmt.Errorf("%s and %s are not a certificate and its key: %w", c.files.CertFile, c.files.KeyFile, err)
	}
	c.pair = &pair
	return nil
}
