package action

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

// answer is how an exchange went. Without a status, err says why.
type answer struct {
	status int
	header http.Header
	body   []byte
	// err is also set if the body is not whole.
	err error
	// connected is false only if the request cannot have left.
	connected bool
}

func exchange(ctx context.Context, client *http.Client, request *http.Request, limit int64) answer {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request.Header.Set("User-Agent", "triplane")
	response, err := client.Do(request.WithContext(ctx))
	if err != nil {
		return answer{err: err, connected: connected.Load()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	if int64(len(body)) > limit {
		err = fmt.Errorf("it is larger than %d KiB", limit>>10)
	}
	return answer{status: response.StatusCode, header: response.Header, body: body, err: err, connected: true}
}

func (a answer) ok() bool { return a.status/100 == 2 }

func (a answer) String() string {
	if a.status == 0 {
		return a.err.Error()
	}
	text := fmt.Sprintf("the answer was %d %s", a.status, http.StatusText(a.status))
	if body := bytes.TrimSpace(a.body); !a.ok() && len(body) > 0 {
		text += fmt.Sprintf(": %s", body)
	}
	return text
}
