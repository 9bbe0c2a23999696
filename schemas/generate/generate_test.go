package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	validator "github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/contract"
)

const root = "../.."

func TestSchemasAreCurrent(t *testing.T) {
	files, err := renderAll(root)
	require.NoError(t, err)
	for name, want := range files {
		got, err := os.ReadFile(filepath.Join("..", name))
		require.NoError(t, err)
		assert.True(t, bytes.Equal(want, got), "%s is stale: go run ./schemas/generate", name)
	}
}

func TestTypeWithAFormOfItsOwnNeedsASchema(t *testing.T) {
	_, err := render(root, document{of: reflect.TypeFor[struct{ Value selfWriting }]()})
	assert.ErrorContains(t, err, "selfWriting has no schema")
}

type selfWriting int

func (selfWriting) MarshalJSON() ([]byte, error) { return []byte(`"text"`), nil }

// compiler remembers each schema that it has compiled.
var compiler = validator.NewCompiler()

// validate judges YAML or JSON by a schema file, as an editor would.
func validate(t *testing.T, schemaFile string, sample []byte) error {
	t.Helper()
	schema, err := compiler.Compile(filepath.Join("..", schemaFile))
	require.NoError(t, err)
	var loose any
	require.NoError(t, yaml.Unmarshal(sample, &loose))
	asJSON, err := json.Marshal(loose)
	require.NoError(t, err)
	value, err := validator.UnmarshalJSON(bytes.NewReader(asJSON))
	require.NoError(t, err)
	return schema.Validate(value)
}

func TestEveryFieldPassesAsWrittenAndAsResolved(t *testing.T) {
	written, err := os.ReadFile(filepath.Join(root, "pkg/contract/testdata/everything.yaml"))
	require.NoError(t, err)
	require.NoError(t, validate(t, "job.schema.json", written))

	file, err := contract.Parse("everything.yaml", written)
	require.NoError(t, err)
	job, err := contract.Resolve(file.Job, nil)
	require.NoError(t, err)
	resolved, err := json.Marshal(job)
	require.NoError(t, err)
	assert.NoError(t, validate(t, "job.schema.json", resolved))
}

func TestJobSchemaAgreesWithParse(t *testing.T) {
	const step = "steps: [{run: make}]\n"
	inExecution := func(s string) string { return step + "agent_compute_contract: {execution_plane: {" + s + "}}" }
	for sample, valid := range map[string]bool{
		step:                                true,
		step + "$schema: ./job.schema.json": true,
		"contract: fix\ninput: {id: 4312}":  true,
		"steps: [{run: true}, {run: [sleep, 1]}, {sleep: 1d12h}]":       true,
		"steps: [{run: make, network: deny_all}]":                       true,
		step + "source: {git: ., commit: 1234567}":                      true,
		inExecution("network: {initial: allow-all}"):                    true,
		inExecution("network: {allow: [a.test, {host: b.test}]}"):       true,
		inExecution("resources: {memory: 1.5GiB, disk: 2Gi, cpu: 0.5}"): true,

		"name: nothing":                                 false,
		"steps: [{run: make, timout: 5s}]":              false,
		"steps: [{run: make, timeout: 5}]":              false,
		"steps: [{run: make, sleep: 5s}]":               false,
		"steps: [{name: idle}]":                         false,
		"steps: [{run: []}]":                            false,
		"steps: [{run: make, network: allow_all}]":      false,
		step + "files: {a: {path: a, s3: 's3://b/k'}}":  false,
		step + "files: {a: {blob: abc}}":                false,
		step + "promote: {}":                            false,
		inExecution("isolation: container"):             false,
		inExecution("runtime: lambda"):                  false,
		inExecution("image_digest: latest"):             false,
		inExecution("resources: {memory: 512M}"):        false,
		inExecution("authority: {repository: admin}"):   false,
		inExecution("network: {allow: ['']}"):           false,
		inExecution("network: {allow: [{ports: [1]}]}"): false,
	} {
		_, err := contract.Parse("job.yaml", []byte(sample))
		assert.Equal(t, valid, err == nil, "Parse of %s: %v", sample, err)
		err = validate(t, "job.schema.json", []byte(sample))
		assert.Equal(t, valid, err == nil, "schema on %s: %v", sample, err)
	}
}

func TestContractSchemaAgreesWithCheckRegistered(t *testing.T) {
	const bare = "agent_compute_contract: {owner: payments}\n"
	for sample, valid := range map[string]bool{
		bare: true,
		bare + "source: {git: .}\nenv: {A: b}\nsetup: [{run: a}]\nsteps: [{run: b}]\nchecks: [{run: c}]\nartifacts: [d]\npromote: {action: e}": true,

		"steps: [{run: make}]":  false,
		bare + "input: {a: b}":  false,
		bare + "image: node:24": false,
	} {
		file, err := contract.Parse("contract.yaml", []byte(sample))
		require.NoError(t, err)
		assert.Equal(t, valid, contract.CheckRegistered(file.Job) == nil, sample)
		assert.Equal(t, valid, validate(t, "contract.schema.json", []byte(sample)) == nil, sample)
	}
}

func TestEveryExamplePassesItsSchema(t *testing.T) {
	for pattern, schema := range map[string]string{"job.yaml": "job", "contracts/*.yaml": "contract", "triplane.yaml": "config"} {
		files, err := filepath.Glob(filepath.Join(root, "examples", "*", pattern))
		require.NoError(t, err)
		require.NotEmpty(t, files)
		for _, file := range files {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			assert.NoError(t, validate(t, schema+".schema.json", text), file)
		}
	}
}

func TestConfigSchemaAgreesWithLoad(t *testing.T) {
	const action = "actions: {a: {http: {url: 'https://erp.test', body: %s}}}"
	for sample, valid := range map[string]bool{
		"{}": true,
		"gateway: {hosts: {a.test: 127.0.0.1}}\nredact: ['[0-9]{16}']": true,
		"tenants: {a: {limits: {rate: 60/m}}}":                         true,
		"pools: {a: {region: eu, driver: gvisor}}":                     true,
		fmt.Sprintf(action, "output"):                                  true,
		fmt.Sprintf(action, "{artifact: a}"):                           true,
		"policy: {version: 7, ceilings: {a: {tenants: ['*'], retain_days: 90, git_urls: ['https://git.test/a']}}}": true,

		"gatway: {}":                               false,
		"host_image: {folders: /opt}":              false,
		"pools: {a: {region: eu, driver: docker}}": false,
		fmt.Sprintf(action, "everything"):          false,
	} {
		file := filepath.Join(t.TempDir(), "triplane.yaml")
		require.NoError(t, os.WriteFile(file, []byte(sample), 0o600))
		_, err := config.Load(file)
		assert.Equal(t, valid, err == nil, "Load of %s: %v", sample, err)
		err = validate(t, "config.schema.json", []byte(sample))
		assert.Equal(t, valid, err == nil, "schema on %s: %v", sample, err)
	}
}
