package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
)

const module = "github.com/triplane-run/triplane/"

// declarations is what a package's source says and reflection does not.
type declarations struct {
	// docs holds comments by Type and by Type.Field.
	docs map[string]string
	// constants holds the values of each string type.
	constants map[string][]string
}

// declared returns the declarations of t's package, or none if it is not in this module.
func (b *builder) declared(t reflect.Type) declarations {
	folder, ours := strings.CutPrefix(t.PkgPath(), module)
	if _, read := b.packages[folder]; ours && !read {
		var err error
		b.packages[folder], err = readPackage(filepath.Join(b.root, folder))
		b.err = errors.Join(b.err, err)
	}
	return b.packages[folder]
}

func readPackage(folder string) (declarations, error) {
	d := declarations{docs: map[string]string{}, constants: map[string][]string{}}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return d, fmt.Errorf("run this from the root of the repository: %w", err)
	}
	for _, entry := range entries {
		name := entry.Name()
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(folder, name), nil, parser.ParseComments)
		if err != nil {
			return d, err
		}
		for _, declaration := range file.Decls {
			if group, ok := declaration.(*ast.GenDecl); ok {
				d.add(group)
			}
		}
	}
	return d, nil
}

func (d declarations) add(group *ast.GenDecl) {
	for _, spec := range group.Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			d.docs[spec.Name.Name] = oneLine(spec.Doc.Text() + group.Doc.Text())
			if record, ok := spec.Type.(*ast.StructType); ok {
				d.addFields(spec.Name.Name, record)
			}
		case *ast.ValueSpec:
			if kind, ok := spec.Type.(*ast.Ident); ok && group.Tok == token.CONST {
				d.addConstants(kind.Name, spec.Values)
			}
		}
	}
}

func (d declarations) addFields(owner string, record *ast.StructType) {
	for _, field := range record.Fields.List {
		for _, name := range field.Names {
			d.docs[owner+"."+name.Name] = oneLine(field.Doc.Text())
		}
	}
}

func (d declarations) addConstants(kind string, values []ast.Expr) {
	for _, value := range values {
		if literal, ok := value.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			unquoted, _ := strconv.Unquote(literal.Value) // The parser has accepted it.
			d.constants[kind] = append(d.constants[kind], unquoted)
		}
	}
}

func oneLine(comment string) string { return strings.Join(strings.Fields(comment), " ") }
