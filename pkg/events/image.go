package events

// Image is an OCI image, as intake fixed it.
type Image struct {
	// Reference is its name in full, and Digest that of the manifest or index that the name stood for.
	Reference string `json:"reference"`
	Digest    string `json:"digest"`
	// Platforms lists what it runs on, such as linux/amd64.
	Platforms []string `json:"platforms,omitempty"`
}
