package action

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"mime"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/outbound"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// maxReply bounds what is kept of an answer, which travels in messages.
const maxReply = 256 << 10

// post is an HTTP action.
type post struct {
	*call
	settings       config.HTTPAction
	client         *http.Client
	url, key, kind string
	secret         string
	body           events.Blob
	// data is the body, unless that is a file of the archive.
	data []byte
}

func (c *call) newPost() (write, error) {
	p := &post{call: c, settings: *c.action.HTTP, url: c.expand(c.action.HTTP.URL, escapeInURL), key: c.key(), kind: "application/json"}
	if c.Acting.Undoes() {
		p.key = "undo-" + p.key // at the end, it could be the key of another step
	}
	var err error
	if p.secret, err = c.secret(p.settings.Credential); err != nil {
		return nil, err
	}
	if p.client, err = outbound.Client(c.config.Gateway); err != nil {
		return nil, err
	}
	return p, p.chooseBody()
}

// escapeInURL keeps a value one part of a path or a query, whatever the job's caller put in it.
func escapeInURL(value string) string {
	if strings.Trim(value, ".") == "" {
		return strings.ReplaceAll(value, ".", "%252E") // a server would read %2E%2E as the parent too
	}
	return strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
}

func (p *post) chooseBody() (err error) {
	switch body := p.settings.Body; {
	case body.Artifact != "":
		p.kind = cmp.Or(mime.TypeByExtension(path.Ext(body.Artifact)), "application/octet-stream")
		if p.body, err = p.file(receipt.ArtifactsDir + path.Clean(body.Artifact)); err != nil {
			return err
		}
		return reading(p.archive.Verify(p.body.Digest)) // damage would otherwise show only after it was sent
	case body.Output:
		p.data = p.sealed.Predicate.Output
	case body.Reply != "":
		p.data = p.Replies()[body.Reply]
	case len(p.Spec().Input) == 0:
		p.data = []byte("{}")
	default:
		p.data = marshal(p.Spec().Input)
	}
	if len(p.data) == 0 {
		return refuse("there is nothing to send: the job has no such output or reply")
	}
	p.body = events.BlobOf(p.data)
	return nil
}

func (p *post) intent() events.Intent {
	return events.Intent{Target: p.url, Key: p.key, Body: p.body.Digest}
}

func (p *post) close() {}

func (p *post) request(method, address string, body io.Reader) (*http.Request, error) {
	request, err := http.NewRequest(method, address, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Idempotency-Key", p.key)
	request.Header.Set("Triplane-Job", p.ID)
	request.Header.Set("Triplane-Evidence", p.digest)
	if p.secret != "" {
		request.Header.Set(p.config.Credentials[p.settings.Credential].Send(p.secret))
	}
	return request, nil
}

func (p *post) send(ctx context.Context) result {
	var body io.Reader = bytes.NewReader(p.data)
	if p.data == nil && p.body.Size > 0 {
		file, err := p.archive.Open(p.body.Digest)
		if err != nil {
			return outcome(events.Retry, "%v", err)
		}
		defer file.Close()
		body = file
	}
	request, err := p.request(http.MethodPost, p.url, body)
	if err != nil {
		return outcome(events.Refused, "%v", err)
	}
	request.ContentLength = p.body.Size
	request.Header.Set("Content-Type", p.kind)
	return judgePost(exchange(ctx, p.client, request, maxReply))
}

func judgePost(a answer) result {
	r := outcome(events.Unknown, "%s", a)
	r.retryAt = outbound.RetryAt(a.header)
	switch {
	case a.ok():
		return done(a)
	case !a.connected, a.status == http.StatusTooManyRequests, a.status == http.StatusRequestTimeout:
		r.outcome = events.Retry
	case a.status == 0, a.status == http.StatusBadGateway, a.status == http.StatusGatewayTimeout, a.status == http.StatusConflict:
		// The receiver may still be at work on this request, or on an earlier one with its key.
	case a.status/100 == 4:
		r.outcome = events.Refused
	default:
		r.over = true
	}
	return r
}

func done(a answer) result {
	r := outcome(events.Done, "%s", a)
	switch {
	case a.err != nil:
		r.detail += ", but its body is not kept: " + a.err.Error()
		r.reply = marshal(map[string]string{"triplane_error": r.detail})
	case len(a.body) > 0:
		r.reply = asJSON(a.body)
	}
	return r
}

func (p *post) reconcile(ctx context.Context, r result) result {
	asked := "the action has no reconcile URL to ask"
	if p.settings.Reconcile != "" {
		request, err := p.request(http.MethodGet, p.expand(p.settings.Reconcile, escapeInURL), nil)
		a := answer{err: err}
		if err == nil {
			a = exchange(ctx, p.client, request, maxReply)
		}
		r.asked = a.status == http.StatusNotFound
		switch asked = "asked afterwards, " + a.String(); {
		case a.status == http.StatusOK:
			return done(a).after(r)
		case a.status == http.StatusNotFound && (r.over || p.settings.Deduplicates):
			r.outcome, r.detail = events.Retry, r.detail+"; the receiver says that it does not have the write"
			r.unsure = !r.over || p.Unsure(p.Acting.Step) // a request that was cut off may still land
			return r
		case a.status == http.StatusNotFound:
			asked = "the receiver does not have the write yet, but it may still arrive"
		}
	}
	if r.detail += "; " + asked; p.settings.Deduplicates {
		r.outcome, r.unsure = events.Retry, true
	} else {
		r.detail += ", and the receiver is not declared to deduplicate"
	}
	return r
}
