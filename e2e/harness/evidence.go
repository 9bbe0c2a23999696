package harness

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/receipt"
)

// Evidence is an exported bundle that holds.
type Evidence struct {
	receipt.Bundle
	// Dir is the bundle's folder, and Key a file with the public key.
	Dir, Key string

	w *World
}

// Evidence exports the bundle of a job that has ended into a new folder, and verifies it.
func (w *World) Evidence(id string) *Evidence {
	w.t.Helper()
	return w.export(id)
}

// UnfinishedEvidence is Evidence for a job that waits, and so has no receipt.
func (w *World) UnfinishedEvidence(id string) *Evidence {
	w.t.Helper()
	return w.export(id, "--unfinished")
}

func (w *World) export(id string, verifyFlags ...string) *Evidence {
	w.t.Helper()
	e := &Evidence{Key: filepath.Join(w.root, "key.pub"), w: w}
	if _, err := os.Stat(e.Key); err != nil {
		w.Write(e.Key, w.Run("key").OK())
	}
	var err error
	e.Dir, err = os.MkdirTemp(w.root, "evidence-")
	require.NoError(w.t, err)
	w.own(e.Dir)
	w.Run("evidence", "export", id, e.Dir).OK()
	e.Bundle = JSON[receipt.Bundle](w.Run(append([]string{"verify", e.Dir, "--key", e.Key, "--json"}, verifyFlags...)...).Exits(0))
	return e
}

// File returns one file of the bundle.
func (e *Evidence) File(name string) string {
	e.w.t.Helper()
	return e.w.Read(filepath.Join(e.Dir, name))
}

// Risks returns the codes of the unresolved risks.
func (e *Evidence) Risks() []string {
	var codes []string
	for _, risk := range e.Run.Risks {
		codes = append(codes, risk.Code)
	}
	return codes
}

// Lines parses a file of the bundle that has one JSON document on each line.
func Lines[T any](e *Evidence, name string) []T {
	e.w.t.Helper()
	var documents []T
	for line := range strings.Lines(e.File(name)) {
		var document T
		require.NoError(e.w.t, json.Unmarshal([]byte(line), &document), "%s: %s", name, line)
		documents = append(documents, document)
	}
	return documents
}
