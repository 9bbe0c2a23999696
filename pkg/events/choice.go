package events

// Choice is a request that a job would take in its present state, and that the caller's roles cover.
type Choice struct {
	// Verb is approve, reject, rerun, resolve, signal, cancel or retry, and ends the path of the request's route.
	Verb string `json:"verb"`
	// Name is that of the check to rerun, or of the signal.
	Name string `json:"name,omitempty"`
	// Barred says why the caller would be refused all the same.
	Barred string `json:"barred,omitempty"`
}
