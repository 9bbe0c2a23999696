package events

// TryHeader says, over HTTP, which try of a command a log is of.
const TryHeader = "Triplane-Try"
