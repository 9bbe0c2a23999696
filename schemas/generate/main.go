// Generate writes the JSON Schemas and the OpenAPI file in schemas/, from the Go types, their doc comments and
// intake's routes. Run it from the root of the repository:
//
//	go run ./schemas/generate
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/jsonschema-go/jsonschema"
)

func main() {
	if err := write("."); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func write(root string) error {
	files, err := renderAll(root)
	if err != nil {
		return err
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(root, "schemas", name), text, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// renderAll returns the content of each file. The Go source lies under root.
func renderAll(root string) (files map[string][]byte, err error) {
	files = map[string][]byte{}
	for _, d := range documents {
		if files[d.file], err = render(root, d); err != nil {
			return nil, fmt.Errorf("%s: %w", d.file, err)
		}
	}
	files[openAPIFile], err = renderOpenAPI(root)
	return files, err
}

func render(root string, d document) ([]byte, error) {
	b := newBuilder(root, "#/$defs/")
	b.written, b.optional = d.written, d.optional
	schema := b.record(d.of)
	if d.adjust != nil {
		d.adjust(schema)
	}
	if d.edited {
		schema.Properties["$schema"] = &jsonschema.Schema{Type: "string", Description: "Tells an editor where this schema is, in a JSON file."}
	}
	schema.Schema, schema.Title, schema.Defs = "https://json-schema.org/draft/2020-12/schema", d.title, b.used(schema)
	if schema.Description == "" {
		schema.Description = b.describe(d.of)
	}
	return b.finish(schema)
}
