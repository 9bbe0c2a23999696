package contract

import (
	"maps"
	"math"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

const (
	inputPrefix     = "INPUT_"
	baseCommitInput = "base_commit"
)

// DataClassInput is the input by which the operator's policy chooses a job's ceiling.
const DataClassInput = "data_class"

// InputVariable returns the variable in which commands find an input: INPUT_ISSUE_ID for issue_id.
func InputVariable(name string) string {
	return inputPrefix + strings.ToUpper(underscored(name))
}

// underscored writes each separator that a name may have as _.
func underscored(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(name, "-", "_"), ".", "_")
}

func distinctVariables[T any](c *checker, field string, inputs map[string]T) {
	taken := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		variable := InputVariable(name)
		if other, found := taken[variable]; found {
			c.report(strictyaml.Key(field, name), "would share the variable "+variable+" with "+quote(other), "rename one of them")
		}
		taken[variable] = name
	}
}

// validates reports whether the rule is written as a map.
func (r InputRule) validates() bool {
	return r.Type != "" || r.Pattern != "" || r.Enum != nil || r.Default != nil
}

func (c *checker) inputRule(field, name string, r InputRule) {
	c.name(field, name)
	if r.Fixed != nil {
		c.text(field, *r.Fixed, maxValue)
		if word := strings.Trim(*r.Fixed, " ."); *r.Fixed != requiredInput && strings.EqualFold(word, requiredInput) {
			c.report(field, quote(*r.Fixed)+" would be a fixed value", "write required, or use enum to mean this text")
		}
		if r.validates() {
			c.report(field, "is fixed, and has a type, pattern, enum or default too", "keep one of the two")
		}
		return
	}
	oneOf(c, field+".type", r.Type, StringInput, IntegerInput, NumberInput, BooleanInput)
	c.pattern(field+".pattern", r.Pattern)
	notEmpty(c, field+".enum", r.Enum, "any value")
	if !c.sound(field) {
		return
	}
	accept := r.acceptor()
	check := func(field, value string) {
		c.text(field, value, maxValue)
		if _, err := accept(value); err != nil {
			c.reportError(field, err)
		}
	}
	each(c, field+".enum", &r.Enum, check)
	if r.Default != nil {
		check(field+".default", *r.Default)
	}
}

func (c *checker) pattern(field, pattern string) {
	if c.text(field, pattern, maxLine); pattern == "" || !c.sound(field) {
		return
	}
	if slip := strictyaml.Backspace(pattern); slip != nil {
		c.warn(field, slip.Message, slip.Fix)
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		c.report(field, quote(pattern)+" is not a regular expression", "close each ( and [, and use no look-ahead or back-reference")
		return
	}
	if unrolled(tree) > maxPatternSteps {
		c.report(field, "is too complex", "use smaller counts in { }, or + and * in their place")
	}
}

// unrolled measures a pattern with its counts written out, at far less cost than compiling it.
func unrolled(tree *syntax.Regexp) int {
	length := 1
	if tree.Op == syntax.OpLiteral {
		length = len(tree.Rune)
	}
	for _, part := range tree.Sub {
		length += unrolled(part)
	}
	return length * max(1, tree.Min, tree.Max)
}

// acceptor returns a function that checks a value against a sound rule, and gives it as commands
// will see it.
func (r InputRule) acceptor() func(value string) (string, error) {
	matches := r.matcher()
	enum := make([]string, len(r.Enum))
	for i, choice := range r.Enum {
		enum[i], _ = typed(r.Type, choice)
	}
	return func(given string) (string, error) {
		switch value, ok := typed(r.Type, given); {
		case !ok:
			return "", Problem{Message: quote(given) + " is not of type " + r.Type, Fix: "write it like " + typeExamples[r.Type]}
		case !matches(value):
			return "", Problem{Message: quote(given) + " does not match the contract's pattern", Fix: "give a value that matches " + quote(r.Pattern)}
		case len(enum) > 0 && !slices.Contains(enum, value):
			return "", Problem{Message: quote(given) + " is not in the contract's enum", Fix: strictyaml.Suggest(value, enum)}
		default:
			return value, nil
		}
	}
}

// matcher tests a whole value against the pattern.
func (r InputRule) matcher() func(value string) bool {
	if r.Pattern == "" {
		return func(string) bool { return true }
	}
	// Wrapping the pattern in ^ and $ would go wrong for one that ends inside \Q.
	pattern, err := regexp.Compile(r.Pattern)
	if err != nil {
		return func(string) bool { return false }
	}
	pattern.Longest()
	return func(value string) bool { return slices.Equal(pattern.FindStringIndex(value), []int{0, len(value)}) }
}

var typeExamples = map[string]string{IntegerInput: "42", NumberInput: "2.5", BooleanInput: "true or false"}

// typed reports whether the value is of the type. It spells a boolean as true or false.
func typed(kind, value string) (string, bool) {
	switch kind {
	case IntegerInput:
		return value, isDigits(strings.TrimPrefix(value, "-"))
	case NumberInput:
		f, err := strconv.ParseFloat(value, 64)
		return value, err == nil && !math.IsInf(f, 0) && madeOf(value, digits+"+-.eE")
	case BooleanInput:
		b, ok := strictyaml.ParseBool(value)
		return strconv.FormatBool(b), ok
	}
	return value, true
}

// inputs returns the job's inputs with the contract's fixed and default values.
func (c *checker) inputs(given map[string]string, rules map[string]InputRule) map[string]string {
	if len(rules) == 0 {
		return given
	}
	declared := slices.Sorted(maps.Keys(rules))
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, found := rules[name]; !found && !c.full() {
			c.report(strictyaml.Key("input", name), "the contract has no such input", strictyaml.Suggest(name, declared))
		}
	}
	all := make(map[string]string, len(rules))
	for _, name := range declared {
		if !c.sound(strictyaml.Key(rulesField, name)) {
			continue
		}
		value, isGiven := given[name]
		value, err := rules[name].apply(name, value, isGiven)
		if err != nil {
			c.reportError(strictyaml.Key("input", name), err)
		}
		all[name] = value
	}
	return all
}

func (r InputRule) apply(name, value string, given bool) (string, error) {
	switch {
	case r.Fixed != nil && given && value != *r.Fixed:
		return "", Problem{Message: "the contract fixes it to " + quote(*r.Fixed), Fix: "remove it"}
	case r.Fixed != nil:
		return *r.Fixed, nil
	case !given && r.Default != nil:
		value = *r.Default
	case !given:
		return "", Problem{Message: "the contract requires it", Fix: "give it under input, or with --input " + name + "=VALUE"}
	case value == "" && r.Default == nil && r.Pattern == "" && r.Enum == nil:
		// Most often a shell variable that was never set.
		return "", Problem{Message: "is empty, and the contract requires it", Fix: "give a value"}
	}
	return r.acceptor()(value)
}

// SourceAtBase returns the job's source, which must not be nil. A git source that names no commit gets
// the input base_commit.
func (j Job) SourceAtBase() Source {
	source := *j.Source
	if source.Git != "" && source.Commit == "" {
		source.Commit = j.Input[baseCommitInput]
	}
	return source
}

// Value returns what an input comes to for a job that gives this value, or none. It does not validate it.
func (r InputRule) Value(given string) string {
	switch {
	case r.Fixed != nil:
		return *r.Fixed
	case given == "" && r.Default != nil:
		return *r.Default
	}
	return given
}

// DataClass returns the job's, as far as the job and a contract written in it say.
func (j Job) DataClass() string {
	if j.Contract == nil {
		return j.Input[DataClassInput]
	}
	return j.Contract.Input[DataClassInput].Value(j.Input[DataClassInput])
}
