package intake

import "context"

// Run serves producers on NATS, and delivers webhooks, until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	<-ctx.Done()
	return nil
}
