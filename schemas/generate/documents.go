package main

import (
	"maps"
	"reflect"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// document is one schema file.
type document struct {
	file, title string
	// of is a struct. Fields with neither omitempty nor omitzero are required.
	of reflect.Type
	// written is set for a document that Triplane writes.
	written bool
	// edited is set for a file that people write, which may name its schema.
	edited bool
	// optional is set for one whose fields may all be left out, whatever their tags say.
	optional bool
	// adjust, if set, adds what the type cannot say.
	adjust func(*jsonschema.Schema)
}

var documents = []document{
	{file: "job.schema.json", title: "Triplane job", of: reflect.TypeFor[contract.Job](), edited: true, adjust: asJob},
	{file: "contract.schema.json", title: "Triplane contract", of: reflect.TypeFor[contract.Job](), edited: true, adjust: asContract},
	{file: "config.schema.json", title: "Triplane config", of: reflect.TypeFor[config.Config](), edited: true, optional: true},
	{file: "request.schema.json", title: "Triplane request on NATS", of: reflect.TypeFor[events.ProducerRequest](), adjust: asRequest},
	{file: "reply.schema.json", title: "Triplane reply on NATS", of: reflect.TypeFor[events.Reply](), written: true, adjust: asReply},
	{file: "status.schema.json", title: "Triplane status", of: reflect.TypeFor[events.Status](), written: true},
	{file: "entry.schema.json", title: "Triplane log entry", of: reflect.TypeFor[events.Entry](), written: true},
	{file: "webhook.schema.json", title: "Triplane webhook", of: reflect.TypeFor[events.Webhook](), written: true},
}

func asRequest(s *jsonschema.Schema) { exactlyOne(s, "job", "cancel", "signal") }

func asReply(s *jsonschema.Schema) { exactlyOne(s, "job_id", "error") }

func asJob(s *jsonschema.Schema) { s.AnyOf = requiring("steps", "contract") }

// asContract keeps the fields that contract.CheckRegistered accepts.
func asContract(s *jsonschema.Schema) {
	carried := []string{"agent_compute_contract", "source", "env", "setup", "steps", "checks", "artifacts", "promote"}
	maps.DeleteFunc(s.Properties, func(name string, _ *jsonschema.Schema) bool { return !slices.Contains(carried, name) })
	s.PropertyOrder, s.Required = carried, carried[:1]
	s.Description = "A contract, with any parts of a job that it fixes."
}
