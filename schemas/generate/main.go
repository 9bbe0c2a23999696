// Generate writes the JSON Schemas in schemas/ from the Go types and their doc comments. Run it from
// the root of the repository:
//
//	go run ./schemas/generate
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

func main() {
	if err := write("."); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func write(root string) error {
	for _, d := range documents {
		text, err := render(root, d)
		if err != nil {
			return fmt.Errorf("%s: %w", d.file, err)
		}
		if err := os.WriteFile(filepath.Join(root, "schemas", d.file), text, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// render returns the content of a document's schema file. The Go source lies under root.
func render(root string, d document) ([]byte, error) {
	b := newBuilder(root)
	schema := b.record(d.of)
	if d.adjust != nil {
		d.adjust(schema)
	}
	if b.err != nil {
		return nil, b.err
	}
	schema.Schema, schema.Title, schema.Defs = "https://json-schema.org/draft/2020-12/schema", d.title, b.used(schema)
	if schema.Description == "" {
		schema.Description = b.describe(d.of)
	}
	text, err := json.MarshalIndent(schema, "", "  ")
	return append(text, '\n'), err
}
