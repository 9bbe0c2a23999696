package main

import (
	"reflect"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// form returns the schema of a type that is not written as its Go shape suggests, and nil for others.
func (b *builder) form(t reflect.Type) *jsonschema.Schema {
	switch t {
	case reflect.TypeFor[time.Time]():
		return &jsonschema.Schema{Type: "string", Format: "date-time"}
	case reflect.TypeFor[contract.Duration]():
		return b.suggesting(&jsonschema.Schema{Type: "string", Pattern: `^(0|([0-9]+(\.[0-9]+)? ?(ns|us|µs|ms|s|m|h|d) ?)+)$`}, "30s", "20m", "2h", "7d")
	case reflect.TypeFor[contract.Size]():
		return b.suggesting(&jsonschema.Schema{Type: "string", Pattern: `^[0-9]+(\.[0-9]+)? ?([KkMmGgTt](i|[Ii]?[Bb])|[Bb])$`}, "512MiB", "2GiB")
	case reflect.TypeFor[contract.Command]():
		return anyOf(text(), &jsonschema.Schema{Type: "array", Items: text(), MinItems: new(1)})
	case reflect.TypeFor[contract.StepNetwork]():
		return anyOf(enum(string(contract.DenyAll), "deny-all", "restricted"), b.schema(reflect.TypeFor[[]contract.NetworkRule]()))
	case reflect.TypeFor[contract.NetworkMode]():
		return enum(append(b.constants(t), "restricted", "deny-all", "allow-all")...)
	case reflect.TypeFor[contract.NetworkRule]():
		return anyOf(b.suggesting(&jsonschema.Schema{Type: "string", MinLength: new(1)}, hostSets()...), b.record(t))
	case reflect.TypeFor[contract.InputRule]():
		return anyOf(text(), b.record(t))
	case reflect.TypeFor[contract.KeyParts]():
		return anyOf(&jsonschema.Schema{Type: "string"}, b.schema(reflect.TypeFor[[]string]()))
	case reflect.TypeFor[contract.Step]():
		return exactlyOne(b.record(t), "run", "open", "approval", "sleep", "wait_for", "action")
	case reflect.TypeFor[contract.File]():
		return exactlyOne(b.record(t), "path", "blob", "s3")
	}
	return b.configForm(t)
}

// configForm is form for the types of the operator's config.
func (b *builder) configForm(t reflect.Type) *jsonschema.Schema {
	switch t {
	case reflect.TypeFor[config.Body]():
		return anyOf(enum("inputs", "output"), b.record(t))
	case reflect.TypeFor[config.Rate]():
		return b.suggesting(enum(), "60/m")
	case reflect.TypeFor[config.Address](), reflect.TypeFor[config.Pattern](), reflect.TypeFor[ceiling.GitURL]():
		return enum()
	case reflect.TypeFor[ceiling.Days]():
		return anyOf(&jsonschema.Schema{Type: "integer", Minimum: new(1.0)}, b.record(t))
	}
	return nil
}

// fieldForm is form for one field, named like contract.Source.Commit.
func (b *builder) fieldForm(field string) *jsonschema.Schema {
	switch field {
	case "contract.Job.Input", "contract.Job.Env", "contract.Job.Labels", "contract.Job.Identifiers", "contract.Step.Env":
		return &jsonschema.Schema{Type: "object", AdditionalProperties: text()}
	case "contract.Job.Name", "contract.Job.IdempotencyKey", "contract.Source.Commit", "contract.InputRule.Default":
		return text()
	case "contract.InputRule.Enum":
		return &jsonschema.Schema{Type: "array", Items: text(), MinItems: new(1)}
	case "contract.InputRule.Type":
		return enum(contract.StringInput, contract.IntegerInput, contract.NumberInput, contract.BooleanInput)
	case "contract.ControlPlane.Entry":
		return enum(contract.AuthenticatedFunction)
	case "contract.ControlPlane.DurableState":
		return enum(contract.Workflow)
	case "contract.ExecutionPlane.Runtime":
		return enum(contract.SandboxRuntime, contract.FunctionRuntime)
	case "contract.ExecutionPlane.ImageDigest":
		return anyOf(enum(contract.Pinned), digest())
	case "contract.Source.Archive", "contract.Source.Pack", "contract.File.Blob":
		return digest()
	case "contract.NetworkRule.TLS":
		return enum(contract.Passthrough)
	case "contract.Cleanup.StopSandbox", "contract.Cleanup.RevokeJobGrants":
		return enum(contract.Always)
	case "contract.Job.Image", "contract.ExecutionPlane.Image":
		return b.suggesting(enum(), contract.HostImage)
	case "contract.Drive.Mode":
		return enum(string(contract.Read), string(contract.Write))
	case "config.Pool.Driver":
		return enum(append([]string{config.VercelDriver}, config.DriverNames...)...)
	case "ceiling.Policy.Version":
		return text()
	case "config.Grant.Claims":
		return &jsonschema.Schema{Type: "object", AdditionalProperties: text()}
	case "events.ProducerRequest.Job":
		return anyOf(b.schema(reflect.TypeFor[contract.Job]()), enum())
	case "events.ProducerRequest.Cancel":
		return anyOf(b.schema(reflect.TypeFor[events.CancelJob]()), enum())
	}
	return nil
}

// text is a string that people often leave unquoted although it looks like something else: 4312, true.
func text() *jsonschema.Schema {
	return &jsonschema.Schema{Types: []string{"string", "number", "boolean"}}
}

func digest() *jsonschema.Schema {
	return &jsonschema.Schema{Type: "string", Pattern: "^sha256:[0-9a-f]{64}$"}
}

func enum(values ...string) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "string"}
	for _, value := range values {
		s.Enum = append(s.Enum, value)
	}
	return s
}

func anyOf(forms ...*jsonschema.Schema) *jsonschema.Schema { return &jsonschema.Schema{AnyOf: forms} }

func exactlyOne(s *jsonschema.Schema, fields ...string) *jsonschema.Schema {
	s.OneOf = requiring(fields...)
	return s
}

// requiring returns, for each field, a schema that demands it.
func requiring(fields ...string) []*jsonschema.Schema {
	var schemas []*jsonschema.Schema
	for _, field := range fields {
		schemas = append(schemas, &jsonschema.Schema{Required: []string{field}})
	}
	return schemas
}
