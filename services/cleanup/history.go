package cleanup

import "context"

func (s *service) keepHistory(context.Context) error { return nil }
