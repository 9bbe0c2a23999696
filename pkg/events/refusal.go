package events

import (
	"fmt"

	"github.com/triplane-run/triplane/pkg/contract"
)

// Error is a refusal: the request was understood, and will not be carried out.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Problems says what is wrong with each field of a refused job.
	Problems contract.Problems `json:"problems,omitempty"`
	// RetryAfter is how many seconds to wait before a request that was rate limited is sent again.
	RetryAfter int `json:"retry_after,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Code is the stable name of a kind of refusal.
type Code string

// The kinds of refusal.
const (
	Invalid      Code = "invalid"
	Unauthorized Code = "unauthorized"
	// Forbidden is a known caller who may not do that.
	Forbidden Code = "forbidden"
	// AbovePolicy is a contract that asks for more than the operator's policy allows.
	AbovePolicy Code = "above_policy"
	// RateLimited is a request that was not taken, and may be sent again later.
	RateLimited Code = "rate_limited"
	NotFound    Code = "not_found"
	// MethodNotAllowed is a path of the API that takes other HTTP methods.
	MethodNotAllowed Code = "method_not_allowed"
	// Conflict is a request that the job's state does not allow, or a key that another job holds.
	Conflict Code = "conflict"
	// StaleEvidence is a review of evidence that is no longer the job's latest.
	StaleEvidence Code = "stale_evidence"
	// Withheld is a file that holds a secret.
	Withheld Code = "withheld"
	// Damaged is a stored file that is gone, or no longer matches its digest.
	Damaged  Code = "damaged"
	TooLarge Code = "too_large"
	// Unavailable is no verdict: the request may yet take effect, and is safe to send again.
	Unavailable Code = "unavailable"
)

// Refuse makes an Error.
func Refuse(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Problem is an Error as HTTP carries it, in application/problem+json.
type Problem struct {
	// Title and Status repeat the HTTP status.
	Title  string `json:"title"`
	Status int    `json:"status"`
	// Detail is the message, under the name that RFC 9457 gives it.
	Detail string `json:"detail"`
	Error
}
