package config

// Telemetry says where traces go.
type Telemetry struct{}

func (c *checker) telemetry() {}
