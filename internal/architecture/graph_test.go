package architecture

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	root   = "../.."
	module = "github.com/triplane-run/triplane/"
)

// graph has the project's packages, by their folders. Any other package goes by its import path.
type graph map[string]node

type node struct {
	imports    []string
	documented bool
}

// load reads the files itself. That covers every platform and build tag, and lets the test cache see an
// edit, which it would not behind `go list`.
func load(t *testing.T) graph {
	t.Helper()
	g, source := graph{}, os.DirFS(root)
	require.NoError(t, fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata"):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path.Join(root, name), nil, parser.ImportsOnly|parser.ParseComments)
		if err != nil {
			return err
		}
		pkg := g[path.Dir(name)]
		pkg.documented = pkg.documented || file.Doc.Text() != ""
		for _, spec := range file.Imports {
			pkg.imports = append(pkg.imports, strings.TrimPrefix(strings.Trim(spec.Path.Value, `"`), module))
		}
		g[path.Dir(name)] = pkg
		return nil
	}))
	require.Contains(t, g, "cmd/triplane")
	return g
}

// chain returns the shortest run of imports from a package to a target, or nil.
func (g graph) chain(from string, target func(string) bool) []string {
	seen := map[string]bool{}
	for queue := [][]string{{from}}; len(queue) > 0; queue = queue[1:] {
		for _, next := range g[queue[0][len(queue[0])-1]].imports {
			longer := append(slices.Clone(queue[0]), next)
			if target(next) {
				return longer
			}
			if !seen[next] {
				seen[next], queue = true, append(queue, longer)
			}
		}
	}
	return nil
}
