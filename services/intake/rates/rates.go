// Package rates holds tenants to their rates. Each intake decides alone and at once, and tells the others what it
// let through, so that adding intakes does not multiply an allowance.
package rates

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/events"
)

// Key names one allowance.
type Key struct {
	Tenant string      `json:"tenant"`
	Role   events.Role `json:"role"`
}

// spent is one intake's word that it let a request through.
type spent struct {
	Key    Key    `json:"key"`
	Intake string `json:"intake"`
}

const subjects = "triplane.spent."

// Limiter is one intake's view of every allowance.
type Limiter struct {
	bus     *bus.Bus
	id      string
	buckets map[Key]*rate.Limiter
}

// New starts each allowance full, and listens to other intakes until the bus is closed. A zero rate is no bound.
func New(b *bus.Bus, allowances map[Key]config.Rate) *Limiter {
	l := &Limiter{bus: b, id: events.NewID(), buckets: map[Key]*rate.Limiter{}}
	for key, r := range allowances {
		if r.Requests > 0 {
			l.buckets[key] = rate.NewLimiter(rate.Limit(float64(r.Requests)/r.Per.Seconds()), r.Requests)
		}
	}
	if len(l.buckets) > 0 {
		if err := bus.Serve(b, subjects+">", l.hear); err != nil {
			b.Log.Warn().Err(err).Msg("this intake will not count the requests that others take")
		}
	}
	return l
}

// hear may overdraw an allowance, so what intakes let through at one moment is paid back.
func (l *Limiter) hear(s spent) struct{} {
	if bucket := l.buckets[s.Key]; bucket != nil && s.Intake != l.id {
		bucket.Reserve()
	}
	return struct{}{}
}

// Take counts one request and returns zero, or returns how long it is until one can be taken.
func (l *Limiter) Take(key Key) time.Duration {
	bucket, now := l.buckets[key], time.Now()
	if bucket == nil {
		return 0
	}
	if !bucket.AllowN(now, 1) {
		seconds := (1 - bucket.TokensAt(now)) / float64(bucket.Limit())
		return max(time.Duration(seconds*float64(time.Second)), time.Millisecond)
	}
	_ = bus.Notify(l.bus, subjects+key.Tenant, spent{Key: key, Intake: l.id}) // if it is lost, this intake's own count holds
	return 0
}
