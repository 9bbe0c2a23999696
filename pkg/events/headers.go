package events

// TenantHeader chooses a tenant over HTTP, for a caller who has several.
const TenantHeader = "Triplane-Tenant"

// RequestIDHeader carries a Request's ID over HTTP.
const RequestIDHeader = "Request-Id"

// IncompleteHeader marks a page of a list that may lack jobs, because a file of the archive is lost.
const IncompleteHeader = "Triplane-Incomplete"

// TryHeader says, over HTTP, which try of a command a log is of.
const TryHeader = "Triplane-Try"

// OffsetHeader says, over HTTP, at which byte of a log the answer starts.
const OffsetHeader = "Triplane-Offset"
