package fleet

import "github.com/triplane-run/triplane/internal/bus"

// What follows travels on core NATS. If it is lost, the next renewal of a lease says the same.

// OfferSubject reaches one executor process. It takes a work.Item, and answers Reply once the executor has
// the verdict on its claim.
func OfferSubject(executor string) string { return "triplane.offer." + executor }

// Reply is what became of an offer.
type Reply struct {
	// Claimed says that the executor had a slot for the job, and Taken that it got the job too.
	Claimed bool `json:"claimed,omitempty"`
	Taken   bool `json:"taken,omitempty"`
	Room    Room `json:"room"`
}

// NewsSubject reaches every scheduler. It takes News.
const NewsSubject = "triplane.fleet.news"

// News says that an executor has a free slot. With no Executor, it says that one came, went, or was drained
// or resumed.
type News struct {
	Executor string `json:"executor,omitempty"`
	Room     Room   `json:"room"`
}

// Tell spares schedulers the wait until they next read the leases.
func Tell(b *bus.Bus, news News) {
	_ = bus.Notify(b, NewsSubject, news) // they will read them all the same
}
