package redact

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// JSON redacts every key, string and number of a document, and keeps the rest byte for byte. The
// result is valid JSON: a number that matches becomes a string.
func (r *Redactor) JSON(doc []byte) ([]byte, error) {
	if err := json.Unmarshal(doc, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("redacting JSON: %w", err)
	}
	tokens := json.NewDecoder(bytes.NewReader(doc))
	tokens.UseNumber()
	out := make([]byte, 0, len(doc))
	for {
		from := tokens.InputOffset()
		token, err := tokens.Token()
		if err != nil { // The document is valid, so this is its end.
			return append(out, doc[from:]...), nil //nolint:nilerr // See above.
		}
		written := doc[from:tokens.InputOffset()]
		var text string
		switch token := token.(type) {
		case string:
			text = token
		case json.Number:
			text = token.String()
		}
		if redacted := r.String(text); redacted != text {
			before := len(written) - len(bytes.TrimLeft(written, ",: \t\r\n"))
			out = append(out, written[:before]...)
			written, _ = json.Marshal(redacted) // A string always marshals.
		}
		out = append(out, written...)
	}
}
