package work

import "github.com/triplane-run/triplane/pkg/events"

// If each order named every checkpoint so far, a job's messages would grow with the square of its steps.

// Lasting counts the layers with which the next step's order begins too. A check's layers are others, and an open
// step merges its own.
func (o *Order) Lasting() int {
	if o.Assignment.Task.Stage != events.StageStep || o.Brief != nil {
		return 0
	}
	return len(o.Steps)
}

// Without leaves out the layers that the executor says it has, if this order begins with them.
func (o *Order) Without(layers int) *Order {
	if layers > 0 && layers <= o.Lasting() {
		o.Omitted, o.Steps = layers, o.Steps[layers:]
	}
	return o
}

// After puts back what Without left out. No order stays none.
func (o *Order) After(last *Order) *Order {
	if o != nil && o.Omitted > 0 {
		o.Omitted, o.Steps = 0, append(last.Steps[:o.Omitted], o.Steps...)
	}
	return o
}
