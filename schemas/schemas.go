// Package schemas holds the JSON Schemas and the OpenAPI file, which schemas/generate writes.
package schemas

import _ "embed" // for the files that the program gives out

// OpenAPI describes the HTTP API.
//
//go:embed openapi.json
var OpenAPI string

// These describe the files that people write: a job, a registered contract and the operator's config.
var (
	//go:embed job.schema.json
	Job string
	//go:embed contract.schema.json
	Contract string
	//go:embed config.schema.json
	Config string
)
