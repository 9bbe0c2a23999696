package contract_test

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
)

func page(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + name)
	require.NoError(t, err)
	return string(text)
}

func examples(t *testing.T, name string) (jobs []contract.Job) {
	t.Helper()
	for _, block := range regexp.MustCompile("(?s)```yaml[^\n]*\n(.*?)```").FindAllStringSubmatch(page(t, name), -1) {
		jobs = append(jobs, parse(t, block[1]).Job)
	}
	require.NotEmpty(t, jobs)
	return jobs
}

func TestJobExamplesResolve(t *testing.T) {
	for _, job := range examples(t, "jobs.md") {
		_, err := contract.Resolve(job, nil)
		assert.NoError(t, err)
	}
}

// An example that names a contract means the one shown before it.
func TestContractExamplesCanBeRegistered(t *testing.T) {
	var shown contract.Job
	for _, example := range examples(t, "contracts.md") {
		if example.ContractName == "" {
			shown = example
			require.NoError(t, contract.CheckRegistered(shown))
			continue
		}
		_, err := contract.Resolve(example, &shown)
		assert.NoError(t, err)
	}
}

func TestEveryFieldIsDocumented(t *testing.T) {
	manual := page(t, "jobs.md") + page(t, "contracts.md")
	var visit func(reflect.Type)
	visit = func(of reflect.Type) {
		switch of.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			visit(of.Elem())
		case reflect.Struct:
			for field := range of.Fields() {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
					assert.NotEmpty(t, regexp.MustCompile("`{?"+name+"[`:]").FindString(manual), "%s is not in the docs", name)
				}
				visit(field.Type)
			}
		}
	}
	visit(reflect.TypeFor[contract.Job]())
}
