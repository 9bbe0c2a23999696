package admit

import "github.com/triplane-run/triplane/pkg/contract"

// Unsupported names each field of a job that is valid, but that this release cannot enforce.
func Unsupported(contract.Job) contract.Problems { return nil }
