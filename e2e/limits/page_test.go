package limits

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/contract"
)

// figure is a number on the page, its unit, and the name of its constant.
var figure = regexp.MustCompile(`(?:(\d[\d,]*)(?: (\w+))?)?<!--([\w.]+)-->`)

var units = map[string]int64{
	"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30,
	"minutes": int64(time.Minute), "hours": int64(time.Hour), "days": int64(24 * time.Hour),
}

// given has the defaults that are no constants, and the constants that the others are written in.
func given() map[string]int64 {
	resources, limits := contract.DefaultResources(), contract.Job{}.WithDefaults().Contract.Execution.Limits
	return map[string]int64{
		"default.cpu": int64(resources.CPU), "default.memory": int64(resources.Memory),
		"default.disk": int64(resources.Disk), "default.processes": int64(resources.Processes),
		"default.log_size": int64(limits.LogSize), "default.diff_size": int64(limits.DiffSize), "default.artifact_size": int64(limits.ArtifactSize),
		"default.max_size": int64(config.Images{}.Largest()), "default.cache_size": int64(config.Images{}.Cache()),
		"contract.KiB": int64(contract.KiB), "contract.MiB": int64(contract.MiB), "contract.GiB": int64(contract.GiB),
		"time.Second": int64(time.Second), "time.Minute": int64(time.Minute), "time.Hour": int64(time.Hour),
	}
}

func TestThePageAgreesWithTheCode(t *testing.T) {
	project := harness.Project(t)
	page, err := os.ReadFile(filepath.Join(project, "docs", "limits.md"))
	require.NoError(t, err)
	code := constants{given: given(), declared: map[string][]ast.Expr{}}
	for _, dir := range []string{"cmd", "internal", "pkg", "services"} {
		code.read(t, filepath.Join(project, dir))
	}

	figures := figure.FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, figures)
	for _, match := range figures {
		number, err := strconv.ParseInt(strings.ReplaceAll(match[1], ",", ""), 10, 64)
		require.NoError(t, err, match[0])
		value, exact := constant.Int64Val(code.named(match[3]))
		if assert.True(t, exact, "%s names no one constant: write PACKAGE.NAME, or PACKAGE.FUNCTION.NAME", match[0]) {
			assert.Equal(t, value, number*units[match[2]], match[0])
		}
	}
}

// constants works them out from the source, since few are exported.
type constants struct {
	given    map[string]int64
	declared map[string][]ast.Expr
}

func (c constants) read(t *testing.T, dir string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, declaration := range file.Decls {
			scope := file.Name.Name
			if function, ok := declaration.(*ast.FuncDecl); ok {
				scope += "." + function.Name.Name
			}
			c.note(scope, declaration)
		}
		return nil
	}))
}

func (c constants) note(scope string, within ast.Node) {
	for node := range ast.Preorder(within) {
		if spec, ok := node.(*ast.ValueSpec); ok {
			for i, value := range spec.Values {
				name := scope + "." + spec.Names[i].Name
				c.declared[name] = append(c.declared[name], value)
			}
		}
	}
}

func (c constants) named(name string) constant.Value {
	if value, ok := c.given[name]; ok {
		return constant.MakeInt64(value)
	}
	if len(c.declared[name]) != 1 {
		return constant.MakeUnknown()
	}
	pkg, _, _ := strings.Cut(name, ".")
	return c.value(pkg, c.declared[name][0])
}

func (c constants) value(pkg string, expression ast.Expr) constant.Value {
	switch e := expression.(type) {
	case *ast.BasicLit:
		return constant.MakeFromLiteral(e.Value, e.Kind, 0)
	case *ast.Ident:
		return c.named(pkg + "." + e.Name)
	case *ast.SelectorExpr:
		return c.named(types.ExprString(e))
	case *ast.CallExpr: // a conversion
		return c.value(pkg, e.Args[0])
	case *ast.BinaryExpr:
		x, y := c.value(pkg, e.X), c.value(pkg, e.Y)
		if places, _ := constant.Uint64Val(y); e.Op == token.SHL {
			return constant.Shift(x, e.Op, uint(places))
		}
		return constant.ToInt(constant.BinaryOp(x, e.Op, y))
	default:
		return constant.MakeUnknown()
	}
}
