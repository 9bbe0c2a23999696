package events

// IncompleteHeader marks a page of a list that may lack jobs, because a file of the archive is lost.
const IncompleteHeader = "Triplane-Incomplete"
