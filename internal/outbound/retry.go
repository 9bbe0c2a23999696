package outbound

import (
	"net/http"
	"strconv"
	"time"
)

// RetryAt reads an answer's Retry-After, and waits no more than a day. Without one it returns the zero time.
func RetryAt(header http.Header) time.Time {
	value := header.Get("Retry-After")
	at, _ := http.ParseTime(value)
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		at = time.Now().Add(time.Duration(seconds) * time.Second)
	}
	if latest := time.Now().Add(24 * time.Hour); at.After(latest) {
		return latest
	}
	return at
}
