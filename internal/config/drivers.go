package config

// Drivers holds the settings of the drivers that have any.
type Drivers struct{}

func (c *checker) drivers() {}

func (c *Config) anchorDrivers() {}
