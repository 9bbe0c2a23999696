//go:build linux

package standin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
)

// Request is one that the server received.
type Request struct {
	Op           Op
	Method, Path string
	Query        url.Values
	Header       http.Header
	// Body is left out for a write of more than 1 MB.
	Body []byte
	// Sandbox is the name of the one that the request is about, if any.
	Sandbox string
	// Status is zero until an answer has begun, and so for one that was dropped.
	Status int
}

// Requests returns all that came, in order.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make([]Request, len(s.requests))
	for i, r := range s.requests {
		all[i] = *r
	}
	return all
}

// call is a request in progress.
type call struct {
	*Request
	server *Server
	w      http.ResponseWriter
	r      *http.Request
	body   []byte
	// vm is the session that the path names, if there is one.
	vm    *session
	fault Fault
}

// reply has a field for everything that an answer can hold.
type reply struct {
	Sandbox      *sandboxView  `json:"sandbox,omitzero"`
	Sandboxes    []sandboxView `json:"sandboxes,omitzero"`
	Session      *sessionView  `json:"session,omitzero"`
	Sessions     []sessionView `json:"sessions,omitzero"`
	Routes       []route       `json:"routes,omitzero"`
	Resumed      *bool         `json:"resumed,omitzero"`
	Command      *commandView  `json:"command,omitzero"`
	Commands     []commandView `json:"commands,omitzero"`
	BytesWritten *int64        `json:"bytesWritten,omitzero"`
	Snapshot     *snapshot     `json:"snapshot,omitzero"`
	Snapshots    []snapshot    `json:"snapshots,omitzero"`
	Drive        *drive        `json:"drive,omitzero"`
	Drives       []drive       `json:"drives,omitzero"`
	Pagination   *pagination   `json:"pagination,omitzero"`
	Error        *refusal      `json:"error,omitzero"`
}

// refusal is an answer of failure.
type refusal struct {
	Code         string `json:"code"`
	Message      string `json:"message"`
	InvalidToken bool   `json:"invalidToken,omitzero"`
	BytesWritten *int64 `json:"bytesWritten,omitzero"`

	status, retryAfter int
}

func (r *refusal) Error() string { return r.Message }

func refuse(status int, code, format string, args ...any) *refusal {
	return &refusal{status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return refuse(http.StatusBadRequest, "bad_request", format, args...)
}

func notFound(kind, name string) error {
	return refuse(http.StatusNotFound, "not_found", "The %s '%s' was not found", kind, name)
}

var (
	errStopped      = refuse(http.StatusGone, "sandbox_stopped", "The sandbox has stopped")
	errStreamClosed = refuse(http.StatusGone, "sandbox_stream_closed", "The stream to the sandbox was closed")
)

func (s *Server) serve(op Op, handle handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the client has gone
		}
		ctx, cancel := context.WithTimeout(r.Context(), s.options.LongestAnswer)
		defer cancel()
		c := &call{server: s, w: w, r: r.WithContext(ctx), body: body, Request: &Request{
			Op: op, Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(), Header: r.Header,
		}}
		var answer *reply
		if err = s.admit(c); err == nil {
			answer, err = handle(c)
		}
		if err != nil {
			c.fail(err)
		} else if answer != nil {
			c.json(http.StatusOK, answer)
		}
	})
}

// admit records a call, and refuses it if the token, a limit or a fault says so.
func (s *Server) admit(c *call) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expire()
	var create struct{ Name string }
	if c.Op == OpCreate {
		_ = json.Unmarshal(c.body, &create) // its handler says what is wrong
	}
	c.Sandbox = cmp.Or(c.r.PathValue("name"), create.Name, c.Query.Get("name"))
	if c.vm = s.sessions[c.r.PathValue("session")]; c.vm != nil {
		c.Sandbox = c.vm.box.Name
	}
	s.requests = append(s.requests, c.Request)
	if len(c.body) <= largestRequest {
		c.Body = c.body
	} else if c.Op != OpWrite {
		return refuse(http.StatusRequestEntityTooLarge, "payload_too_large", "The request body is over 1 MB")
	}
	if err := c.authorize(); err != nil {
		return err
	}
	if err := s.quotas.requests.take(s.now(), 1, s.options.Plan.RequestsAMinute, minute); err != nil {
		return err
	}
	return s.strike(c)
}

// decode refuses unknown fields, so that a client's misspelling shows.
func (c *call) decode(into any) error {
	decoder := json.NewDecoder(bytes.NewReader(c.body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return badRequest("Invalid request: %v", err)
	}
	return nil
}

func (c *call) fail(err error) {
	r, ok := errors.AsType[*refusal](err)
	if !ok {
		r = refuse(http.StatusInternalServerError, "internal_server_error", "%v", err)
	}
	if r.retryAfter > 0 {
		c.w.Header().Set("Retry-After", strconv.Itoa(r.retryAfter))
	}
	c.json(r.status, reply{Error: r})
}

func (c *call) json(status int, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		panic(err) // every reply can be written
	}
	c.send(status, "application/json; charset=utf-8", body)
}

func (c *call) send(status int, contentType string, body []byte) {
	c.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	if !c.begin(status, contentType) {
		return
	}
	if c.fault.Kind == CutStream {
		c.write(body[:len(body)/2])
		hangUp()
	}
	c.write(body)
}

// begin sends the headers, unless a fault takes the answer's place.
func (c *call) begin(status int, contentType string) bool {
	switch fault := c.fault; fault.Kind {
	case DropAnswer:
		hangUp()
	case FailAfter:
		c.fault = Fault{}
		c.fail(fault.failure())
		return false
	}
	c.server.mu.Lock()
	c.Status = status
	c.server.mu.Unlock()
	c.w.Header().Set("Content-Type", contentType)
	c.w.WriteHeader(status)
	return true
}

// write ends the call if the client has gone.
func (c *call) write(data []byte) {
	if _, err := c.w.Write(data); err != nil || http.NewResponseController(c.w).Flush() != nil {
		hangUp()
	}
}

// hangUp closes the connection in the middle of a call, and does not return.
func hangUp() { panic(http.ErrAbortHandler) }
