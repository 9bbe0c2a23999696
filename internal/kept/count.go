package kept

import (
	"context"

	"github.com/triplane-run/triplane/internal/bus"
)

// Count says how many records there are, and reads none.
func (t Table[T]) Count(ctx context.Context) (int, error) {
	subjects, err := t.Bus.Tally(ctx, bus.Settings, t.under(">"))
	return len(subjects), err
}
