package events

// TryHeader says, over HTTP, which try of a command a log is of.
const TryHeader = "Triplane-Try"

// OffsetHeader says, over HTTP, at which byte of a log the answer starts.
const OffsetHeader = "Triplane-Offset"
