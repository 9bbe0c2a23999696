package client

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/triplane-run/triplane/pkg/events"
)

// maxWebhook is well above any status, and bounds what a stranger can make a receiver read.
const maxWebhook = 8 << 20

// VerifyWebhook returns the event in a call from Triplane, if it was signed with the secret within the last
// five minutes. An event may come more than once, always with the same ID.
func VerifyWebhook(r *http.Request, secret string) (event events.Webhook, err error) {
	verifier, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return event, fmt.Errorf("the webhook's secret: %w", err)
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxWebhook))
	if err == nil {
		err = verifier.Verify(body, r.Header)
	}
	if err == nil {
		err = json.Unmarshal(body, &event)
	}
	return event, err
}
