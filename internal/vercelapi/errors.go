package vercelapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// The kinds of Error, for errors.Is.
var (
	// ErrInvalid is a request that Vercel will never take.
	ErrInvalid = errors.New("invalid request")
	// ErrRefused is a 401 or a 403. Its message says which token was used, and how to check it.
	ErrRefused = errors.New("the token was refused")
	// ErrPlan is something that the team's plan does not cover.
	ErrPlan     = errors.New("beyond the plan")
	ErrNotFound = errors.New("not found")
	// ErrStopped says that the VM has ended or is ending. Its commands and their output are gone with it.
	ErrStopped = errors.New("the VM has stopped")
	// ErrNoSnapshot says that there is nothing to start from.
	ErrNoSnapshot = errors.New("the snapshot is gone")
	// ErrNoStdin says that a command takes no more input.
	ErrNoStdin = errors.New("the command takes no input")
	// ErrNameTaken comes from Create, for a sandbox that this call did not make.
	ErrNameTaken = errors.New("the name is taken")
)

// Error is a refusal or a failure that Vercel reported.
type Error struct {
	// Status is 0 for one that came within a stream.
	Status        int
	Code, Message string

	retryAfter time.Duration
	advice     string
}

func (e *Error) Error() string {
	what := e.Code
	if e.Status != 0 {
		what = strings.TrimSpace(strconv.Itoa(e.Status) + " " + e.Code)
	}
	return fmt.Sprintf("Vercel answered %s: %s%s", what, e.Message, e.advice)
}

const streamClosed = "sandbox_stream_closed"

// Unwrap gives the kind, if it has one.
func (e *Error) Unwrap() error {
	switch e.Code {
	case streamClosed:
		return nil
	case "snapshot_not_found":
		return ErrNoSnapshot
	case "sandbox_stopped", "sandbox_stopping", "sandbox_snapshotting":
		return ErrStopped
	case "command_stdin_unavailable":
		return ErrNoStdin
	case "sandbox_timeout_invalid", "payment_required":
		return ErrPlan
	}
	return map[int]error{
		http.StatusBadRequest: ErrInvalid, http.StatusRequestEntityTooLarge: ErrInvalid, http.StatusPaymentRequired: ErrPlan,
		http.StatusUnauthorized: ErrRefused, http.StatusForbidden: ErrRefused, http.StatusNotFound: ErrNotFound, http.StatusGone: ErrStopped,
	}[e.Status]
}

// lost is an answer that never came, or came in part.
type lost struct{ error }

func (l lost) Unwrap() error { return l.error }

// spent is a failure that has had its tries, so that a call made within another's try does not multiply them.
type spent struct{ error }

func (s spent) Unwrap() error { return s.error }

// passing reports whether another try might succeed, and whether the failed one may have taken effect.
func passing(err error) (again, unknown bool) {
	if _, is := errors.AsType[spent](err); is {
		return false, true
	}
	if _, is := errors.AsType[lost](err); is {
		return true, true
	}
	e, is := errors.AsType[*Error](err)
	if !is {
		return false, false
	}
	unknown = e.Status >= http.StatusInternalServerError || e.Code == streamClosed || e.Status == 0 && e.Unwrap() == nil
	return unknown || e.Status == http.StatusTooManyRequests, unknown
}

type problem struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// refusal reads an answer that is no success.
func (c *Client) refusal(resp *http.Response, secrets []string) *Error {
	var body struct {
		Error problem `json:"error"`
	}
	_ = json.NewDecoder(io.LimitReader(resp.Body, 64<<10)).Decode(&body) // a proxy's error page is no JSON
	e := &Error{Status: resp.StatusCode, Code: body.Error.Code, Message: cmp.Or(body.Error.Message, http.StatusText(resp.StatusCode))}
	for _, secret := range secrets {
		e.Message = strings.ReplaceAll(e.Message, secret, "[redacted]")
	}
	after := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 31); err == nil {
		e.retryAfter = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(after); err == nil {
		e.retryAfter = time.Until(at)
	}
	switch {
	case errors.Is(e, ErrRefused):
		e.advice = ". " + c.account.advice()
	case errors.Is(e, ErrPlan):
		e.advice = ". Check the team's plan and billing, and that the pool's vercel.plan names that plan"
	}
	return e
}
