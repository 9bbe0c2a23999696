// Package schemas holds the JSON Schemas and the OpenAPI file, which schemas/generate writes.
package schemas

import _ "embed" // for the API's own description

// OpenAPI describes the HTTP API.
//
//go:embed openapi.json
var OpenAPI string
