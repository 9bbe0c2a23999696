package compat

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/surface"
)

func TestSurfaceOfGo(t *testing.T) {
	t.Parallel()
	list := exec.Command("go", "list", "-export", "-f", "{{.ImportPath}} {{.Export}}", "./pkg/...")
	list.Dir, list.Stderr = harness.Project(t), os.Stderr
	listed, err := list.Output()
	require.NoError(t, err)
	var facts []string
	for line := range strings.Lines(string(listed)) {
		path, compiled, _ := strings.Cut(strings.TrimSpace(line), " ")
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", func(string) (io.ReadCloser, error) { return os.Open(compiled) }).Import(path)
		require.NoError(t, err)
		facts = append(facts, goFacts(pkg)...)
	}
	surface.Check(t, "testdata/go.txt", facts)
}

func goFacts(pkg *types.Package) (facts []string) {
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		full := pkg.Name() + "." + name
		switch o := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			facts = append(facts, full+" const "+describe(o.Type()))
			// A bare number is a limit or a version, which may rise.
			if basic, bare := o.Type().(*types.Basic); !bare || basic.Info()&types.IsNumeric == 0 {
				facts = append(facts, full+" = "+o.Val().ExactString())
			}
		case *types.Var:
			facts = append(facts, full+" var "+describe(o.Type()))
		case *types.Func:
			facts = append(facts, full+" "+describe(o.Type()))
		case *types.TypeName:
			facts = append(facts, typeFacts(full, types.Unalias(o.Type()))...)
		}
	}
	return facts
}

func typeFacts(name string, t types.Type) (facts []string) {
	kind := describe(t.Underlying()) // so an interface is one fact, since a further method breaks its implementations
	if record, ok := t.Underlying().(*types.Struct); ok {
		kind, facts = "struct", fieldFacts(name, record)
	}
	if named, ok := t.(*types.Named); ok {
		kind = describeParameters(named.TypeParams()) + kind
	}
	facts = append(facts, name+" type "+kind)
	if types.Comparable(t) {
		facts = append(facts, name+" is comparable")
	}
	for receiver, t := range map[string]types.Type{"value": t, "pointer": types.NewPointer(t)} {
		for method := range types.NewMethodSet(t).Methods() {
			if method.Obj().Exported() {
				facts = append(facts, fmt.Sprintf("%s.%s on a %s %s", name, method.Obj().Name(), receiver, describe(method.Type())))
			}
		}
	}
	return facts
}

func fieldFacts(name string, record *types.Struct) (facts []string) {
	for i := range record.NumFields() {
		field := record.Field(i)
		if inner, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() && !field.Exported() {
			facts = append(facts, fieldFacts(name, inner)...)
		}
		if !field.Exported() {
			continue
		}
		fact := name + "." + field.Name() + " field " + describe(field.Type())
		if field.Embedded() {
			fact += ", embedded"
		}
		// Messages and stored records go by this name too.
		if stored, _, _ := strings.Cut(reflect.StructTag(record.Tag(i)).Get("json"), ","); stored != "" {
			fact += ", written " + stored
		}
		facts = append(facts, fact)
	}
	return facts
}

// describe leaves out the names of a function's parameters, on which no caller relies.
func describe(t types.Type) string {
	f, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, (*types.Package).Name)
	}
	list := func(variables *types.Tuple, variadic bool) string {
		var all []string
		for v := range variables.Variables() {
			all = append(all, describe(v.Type()))
		}
		if last := len(all) - 1; variadic {
			all[last] = "..." + strings.TrimPrefix(all[last], "[]")
		}
		return "(" + strings.Join(all, ", ") + ")"
	}
	return "func" + describeParameters(f.TypeParams()) + list(f.Params(), f.Variadic()) + strings.TrimSuffix(" "+list(f.Results(), false), " ()")
}

func describeParameters(parameters *types.TypeParamList) (text string) {
	for p := range parameters.TypeParams() {
		text += "[" + p.String() + " " + describe(p.Constraint()) + "]"
	}
	return text
}

func TestABreakOfGoLosesAFactAndAnAdditionNone(t *testing.T) {
	const source = `package p
		const Done, Most = "done", 10
		var Zero Job
		type Job struct { Name string "json:\"name\""; hidden int }
		func (Job) Wait(seconds int) {}
		func (*Job) Stop() {}
		type Doer interface { Do() }
		func Run(names []string) error { return nil }
		func First[T any](T) {}`
	facts := func(source string) []string {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "p.go", source, 0)
		require.NoError(t, err)
		pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
		require.NoError(t, err)
		return goFacts(pkg)
	}
	lost := func(change [2]string) []string {
		require.Contains(t, source, change[0])
		return surface.Lost(facts(source), facts(strings.Replace(source, change[0], change[1], 1)))
	}
	for _, change := range [][2]string{
		{`"done"`, `"ended"`}, {"Zero Job", "Zero *Job"}, {"Name string", "Name []byte"}, {`\"name\"`, `\"title\"`}, {"hidden int", "hidden []int"},
		{"(Job) Wait", "(*Job) Wait"}, {"seconds int", "seconds int64"}, {"Stop", "stop"}, {"Do()", "Do(); Undo()"},
		{"[]string", "...string"}, {"Run", "Start"}, {"T any", "T comparable"},
	} {
		assert.NotEmpty(t, lost(change), "%q is a break", change)
	}
	for _, change := range [][2]string{
		{"10", "20"}, {"hidden int", "Tries int"}, {"(*Job) Stop", "(Job) Stop"}, {"seconds", "n"}, {"var Zero", "func More() {}; var Zero"},
	} {
		assert.Empty(t, lost(change), "%q is no break", change)
	}
}
