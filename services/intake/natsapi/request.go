package natsapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/lazy"
	"github.com/triplane-run/triplane/internal/safepack"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/internal/textfile"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Request is an events.ProducerRequest as it was read. Exactly one of File, Cancel and Signal is set.
type Request struct {
	ID string
	// File is the job, in a form for contract.Parse. Unless the producer sent it as text, its lines mean nothing.
	File   []byte
	AsText bool
	Cancel *events.CancelJob
	Signal *events.SignalJob

	// Digest is the same for each copy of the request, and for no other.
	Digest string
	// Stored is when this copy was published.
	Stored time.Time
	// Noted is the id of the job that an earlier try gave to Note, which keeps it with the request's claim.
	Noted string
	Note  func(ctx context.Context, jobID string) error
}

// toJSON returns a message of either form as JSON.
func toJSON(data []byte) ([]byte, error) {
	if safepack.IsMap(data) {
		text, err := safepack.ToJSON(data)
		if err != nil {
			return nil, events.Refuse(events.Invalid, "%v", err)
		}
		return text, nil
	}
	text := textfile.Decode(data)
	if events.Embeddable(text) {
		return text, nil
	}
	_, cause := strictyaml.JSON(data)
	return nil, events.Refuse(events.Invalid, "the request is neither one JSON document nor a msgpack map: %v", cmp.Or(cause, errors.New("it is nested too deeply")))
}

// literal is the end of a subject that can be published to, although it may be no valid request id. U+FFFD
// matches what is not UTF-8: a message on such a subject cannot be read back, since JetStream is asked in JSON.
var literal = lazy.Regexp(`^[^\x00-\x20\x7f\x{fffd}.*>]+(\.[^\x00-\x20\x7f\x{fffd}.*>]+){0,7}$`)

// addressOf finds where the answer to a message goes, however wrong the rest of it is.
func addressOf(data []byte) (id string, ok bool) {
	const longest = 512
	if safepack.IsMap(data) {
		id = safepack.Field(data, "request_id")
	} else {
		id = jsonField(textfile.Decode(data), "request_id")
	}
	return id, len(id) <= longest && literal().MatchString(id)
}

// jsonField is safepack.Field for JSON.
func jsonField(data []byte, key string) string {
	tokens := json.NewDecoder(bytes.NewReader(data))
	tokens.UseNumber()
	if first, _ := tokens.Token(); first != json.Delim('{') {
		return ""
	}
	for tokens.More() {
		name, err := tokens.Token()
		if err != nil {
			break
		}
		if name != key {
			if tokens.Decode(new(json.RawMessage)) != nil {
				break
			}
			continue
		}
		switch value, _ := tokens.Token(); value := value.(type) {
		case string:
			return value
		case json.Number:
			return value.String()
		}
		break
	}
	return ""
}

// digestOf tells one request from another, whatever its encoding, its spacing and the order of its keys.
func digestOf(data []byte) string {
	if text, err := toJSON(data); err == nil {
		var tree any
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if decoder.Decode(&tree) == nil {
			data, _ = json.Marshal(tree) // it was JSON
		}
	}
	return events.BlobOf(data).Digest
}

// parse reads a message strictly. It leaves the job to be read as any job file is.
func parse(data []byte) (r Request, err error) {
	text, err := toJSON(data)
	if err != nil {
		return r, err
	}
	var p parser
	fields := p.object("", text, "request_id", "job", "cancel", "signal")
	if r.ID = p.text("request_id", fields["request_id"]); len(p.problems) == 0 && !events.ValidRequestID(r.ID) {
		p.report("request_id", strictyaml.Quote(r.ID)+" cannot end a subject", "use 1 to 128 letters, digits and - _ : = @ + /")
	}
	delete(fields, "request_id")
	switch job, cancel, signal := fields["job"], fields["cancel"], fields["signal"]; {
	case len(p.problems) > 0:
	case len(fields) != 1:
		p.report("", "the request must ask for one thing", "give exactly one of job, cancel and signal")
	case isText(job):
		r.File, r.AsText = []byte(p.text("job", job)), true
	case job != nil:
		r.File = job
	case isText(cancel):
		r.Cancel = &events.CancelJob{JobID: p.text("cancel", cancel)}
	case cancel != nil:
		f := p.object("cancel", cancel, "job_id", "comment")
		r.Cancel = &events.CancelJob{JobID: p.needed("cancel.job_id", f["job_id"]), Comment: p.text("cancel.comment", f["comment"])}
	default:
		f := p.object("signal", signal, "job_id", "name", "payload")
		r.Signal = &events.SignalJob{JobID: p.needed("signal.job_id", f["job_id"]), Name: p.needed("signal.name", f["name"]), Payload: p.document("signal.payload", f["payload"])}
	}
	return r, p.problems.Err()
}

// parser exists because encoding/json matches a name in any case, and lets a repeated one win.
type parser struct{ problems contract.Problems }

func (p *parser) report(field, message, fix string) {
	p.problems.Add(contract.Problem{Field: field, Message: message, Fix: fix})
}

// object returns the fields of valid JSON that are not null.
func (p *parser) object(field string, text json.RawMessage, known ...string) map[string]json.RawMessage {
	tokens := json.NewDecoder(bytes.NewReader(text))
	if first, _ := tokens.Token(); first != json.Delim('{') {
		p.report(field, "must be a map", strictyaml.Suggest("", known))
		return nil
	}
	fields, seen := map[string]json.RawMessage{}, map[string]bool{}
	for tokens.More() && len(p.problems) <= strictyaml.MaxProblems {
		var value json.RawMessage
		key, _ := tokens.Token()
		_ = tokens.Decode(&value)
		name, _ := key.(string)
		switch {
		case !slices.Contains(known, name):
			p.report(strictyaml.Key(field, name), "unknown field", strictyaml.Suggest(name, known))
		case seen[name]:
			p.report(strictyaml.Key(field, name), "is given twice", "keep one")
		case string(value) != "null":
			fields[name] = value
		}
		seen[name] = true
	}
	return fields
}

func isText(value json.RawMessage) bool { return bytes.HasPrefix(value, []byte(`"`)) }

func (p *parser) text(field string, value json.RawMessage) (text string) {
	if value != nil && json.Unmarshal(value, &text) != nil {
		p.report(field, "must be a string", "")
	}
	return text
}

// document checks JSON that is handed on unread, as one that came over HTTP is checked.
func (p *parser) document(field string, value json.RawMessage) json.RawMessage {
	if _, err := strictyaml.JSON(value); value != nil && err != nil {
		p.report(field, err.Error(), "")
	}
	return value
}

func (p *parser) needed(field string, value json.RawMessage) string {
	if value == nil {
		p.report(field, "is missing", "")
	}
	return p.text(field, value)
}
