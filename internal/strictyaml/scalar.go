package strictyaml

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

func (d *decoder) scalar(n *yaml.Node, field string, v reflect.Value) {
	if err := setScalar(v, n.Value); err != nil {
		problem := Problem{Message: err.Error()}
		errors.As(err, &problem)
		d.report(n.Line, field, problem.Message, cmp.Or(lookalikeFix(n.Value), problem.Fix))
	}
}

func setScalar(v reflect.Value, text string) error {
	if own, ok := v.Addr().Interface().(Scalar); ok {
		return own.Set(text)
	}
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		b, ok := ParseBool(text)
		if !ok {
			return Problem{Message: Quote(text) + " is not a boolean", Fix: "write true or false"}
		}
		v.SetBool(b)
	case v.CanFloat():
		f, err := strconv.ParseFloat(strings.TrimSpace(text), v.Type().Bits())
		if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
			return Problem{Message: Quote(text) + " is not a number", Fix: "write it like 2 or 0.5"}
		}
		v.SetFloat(f)
	default:
		return setInteger(v, text)
	}
	return nil
}

func setInteger(v reflect.Value, text string) error {
	// Some JSON writers give every number a fraction. A leading zero does not mean octal.
	i, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(text), ".0"), 10, 64)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return Problem{Message: Quote(text) + " is not a whole number", Fix: "write digits only"}
	case err == nil && v.CanInt() && !v.OverflowInt(i):
		v.SetInt(i)
	case err == nil && v.CanUint() && i >= 0 && !v.OverflowUint(uint64(i)):
		v.SetUint(uint64(i))
	case v.CanUint():
		return Problem{Message: Quote(text) + " is out of range", Fix: fmt.Sprintf("write 0 to %d", uint64(1)<<min(v.Type().Bits(), 63)-1)}
	default:
		return Problem{Message: Quote(text) + " is out of range", Fix: "write a smaller number"}
	}
	return nil
}

// ParseBool reads true, yes and on, and false, no and off, in any case.
func ParseBool(text string) (value, ok bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}
