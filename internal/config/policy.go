package config

// Policy is the ceiling on every contract.
type Policy struct{}

func (c *checker) policy() {}
