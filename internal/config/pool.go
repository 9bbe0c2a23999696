package config

// Pool is a set of executors that are alike.
type Pool struct {
	Region string `json:"region"`
	// Tags are what a contract's requires may ask for.
	Tags []string `json:"tags"`
}

func (c *checker) pools() {}
