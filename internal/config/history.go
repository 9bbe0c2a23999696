package config

// History says how long finished jobs are kept.
type History struct{}

func (c *checker) history() {}
