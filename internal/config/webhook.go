package config

// Webhook is an address that is told of a tenant's jobs.
type Webhook struct{}

func (c *checker) webhooks() {}
