package config

// Images says where OCI images come from, and how many are kept.
type Images struct{}

func (c *checker) images() {}

func (c *Config) anchorImages() {}
