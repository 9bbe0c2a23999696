package webhook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/triplane-run/triplane/internal/outbound"
)

// caller makes signed calls.
type caller struct {
	url    string
	keys   [][]byte
	client *http.Client
}

// caller reads the secrets and the CA each time, so that their files can be changed without a restart.
func (h *Hook) caller() (c caller, err error) {
	if c.keys, err = h.Config.WebhookKeys(h.Webhook); err != nil {
		return c, err
	}
	settings := h.Config.Gateway
	settings.ExtraCAFile = cmp.Or(h.CAFile, settings.ExtraCAFile)
	if c.client, err = outbound.Client(settings); err != nil {
		return c, err
	}
	c.url, c.client.Timeout = h.URL, h.Patience()
	return c, nil
}

// outcome is how a call went.
type outcome struct {
	err error
	// gone is the receiver's word that it wants no further try, and retryAt that it wants none before then.
	gone    bool
	retryAt time.Time
}

// wait doubles from a second to an hour. Up to a quarter is taken off, so that the events of one outage do
// not all come back at once.
func (o outcome) wait(tries uint64) time.Duration {
	delay := min(time.Second/2<<min(tries, 13), time.Hour)
	return max(delay-rand.N(delay/4), time.Until(o.retryAt))
}

func (c caller) call(ctx context.Context, id string, body []byte) outcome {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err == nil {
		err = c.sign(request.Header, id, body)
	}
	if err != nil {
		return failure(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "triplane")
	response, err := c.client.Do(request)
	if err != nil {
		return failure(err)
	}
	defer response.Body.Close()
	code := response.StatusCode
	if code/100 == 2 {
		return outcome{}
	}
	err = fmt.Errorf("the answer was %d %s", code, http.StatusText(code))
	if code/100 == 3 {
		err = fmt.Errorf("%w, and no redirect is followed: put the final URL in the config", err)
	}
	return outcome{err: err, gone: code == http.StatusGone, retryAt: outbound.RetryAt(response.Header)}
}

// failure leaves the URL out, since some receivers keep a token in it.
func failure(err error) outcome {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return outcome{err: err}
}

// sign covers the time of this try, so that a receiver can refuse a call that was recorded and sent later.
func (c caller) sign(header http.Header, id string, body []byte) error {
	now := time.Now()
	var signatures []string
	for _, key := range c.keys {
		signer, err := standardwebhooks.NewWebhookRaw(key)
		if err != nil {
			return err
		}
		signature, err := signer.Sign(id, now, body)
		if err != nil {
			return err
		}
		signatures = append(signatures, signature)
	}
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	return nil
}
