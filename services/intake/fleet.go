package intake

func (s *Service) fleetRoutes() []Route { return nil }
