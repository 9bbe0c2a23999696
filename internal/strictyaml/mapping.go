package strictyaml

import (
	"fmt"

	"go.yaml.in/yaml/v4"
)

const keepOne = "keep one of the two"

// entry is one key of a map, with its value.
type entry struct {
	key, field string
	line       int
	value      *yaml.Node
}

// entries lists a map's own keys, and then those that a merge key (<<) adds.
func (d *decoder) entries(n *yaml.Node, field string) []entry {
	var (
		all    []entry
		merged *yaml.Node
		seen   = map[string]int{}
	)
	for i := 0; i+1 < len(n.Content) && d.afford(unalias(n.Content[i]), field); i += 2 {
		key, line, value := unalias(n.Content[i]), n.Content[i].Line, n.Content[i+1]
		switch first := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode || hasOwnTag(key) && key.Tag != mergeTag:
			d.report(line, field, "a key must be plain text", "put quotes around a value that starts with {, [ or !")
			continue
		case slip(key) != nil && d.refuses(key, Key(field, key.Value), slip(key)):
			continue
		case first > 0 && key.ShortTag() == mergeTag:
			d.report(line, Key(field, key.Value), fmt.Sprintf("is already given on line %d", first), "merge both with one, as in <<: [*a, *b]")
			continue
		case first > 0:
			d.report(line, Key(field, key.Value), fmt.Sprintf("is already given on line %d", first), keepOne)
			continue
		case key.ShortTag() == mergeTag:
			merged = value
		default:
			all = append(all, entry{key.Value, Key(field, key.Value), line, value})
		}
		seen[key.Value] = line
	}
	if merged == nil {
		return all
	}
	for _, e := range d.merge(merged, field) {
		if seen[e.key] == 0 {
			seen[e.key] = e.line
			all = append(all, e)
		}
	}
	return all
}

// merge lists the entries of the map, or the maps, that a merge key names.
func (d *decoder) merge(n *yaml.Node, field string) []entry {
	d.depth++
	defer func() { d.depth-- }()
	sources := []*yaml.Node{n}
	if list := unalias(n); list.Kind == yaml.SequenceNode {
		sources = list.Content
	}
	var all []entry
	for _, source := range sources {
		switch {
		case !d.afford(source, field):
			return nil
		case unalias(source).Kind == yaml.MappingNode:
			all = append(all, d.entries(unalias(source), field)...)
		default:
			d.report(source.Line, Key(field, "<<"), "can merge only maps", "name the anchor of a map, as in <<: *defaults")
		}
	}
	return all
}
