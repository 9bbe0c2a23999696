package events

// Cost is what a job's time on executors comes to, at the rates of their pools.
type Cost struct {
	Amount   float64 `json:"amount"`
	Currency string  `json:"currency"`
}
