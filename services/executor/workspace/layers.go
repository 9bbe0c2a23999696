package workspace

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// position finds an entry again. Its layer points into the list that the entry was read from.
type position struct {
	layer *layer.Layer
	index int
}

// belongs reports whether an entry is part of the workspace: under /workspace, outside every .git,
// and such that git could make it.
func belongs(e layer.Entry) bool {
	if e.Path == sandbox.Workspace {
		return e.Kind != layer.Dir
	}
	link := e.Kind == layer.Symlink
	return layer.Within(e.Path, sandbox.Workspace) && git.ValidPath(relative(e.Path), link) &&
		(!link || e.Target != "" && len(e.Target) <= git.MaxPath && !strings.Contains(e.Target, "\x00"))
}

// walk visits each entry of each layer. An empty workspace's layer is nil.
func walk(ctx context.Context, layers []layer.Layer, visit func(layer.Entry, position) error) error {
	for i := range layers {
		if layers[i] == nil {
			continue
		}
		at := position{layer: &layers[i]}
		err := layers[i].Walk(func(e layer.Entry, _ io.Reader) error {
			at.index++
			if err := ctx.Err(); err != nil || !belongs(e) {
				return err
			}
			return visit(e, at)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// touches reports whether the layers have anything to say about the workspace.
func touches(ctx context.Context, layers []layer.Layer) (bool, error) {
	found := errors.New("found")
	err := walk(ctx, layers, func(layer.Entry, position) error { return found })
	if errors.Is(err, found) {
		return true, nil
	}
	return false, err
}

// with returns the state that the layers lead to from t.
func (t *tree) with(ctx context.Context, layers []layer.Layer) (*tree, error) {
	next := t.fork()
	return next, walk(ctx, layers, func(e layer.Entry, at position) error {
		if e.Path == sandbox.Workspace {
			e.Kind = layer.Deleted // whatever took the folder's place, its files are gone
		}
		next.put(&node{Entry: e, from: at})
		return next.made.check()
	})
}

// read calls visit with each of the nodes that came from the layers, and its content. It opens only
// the layers that hold one.
func read(layers []layer.Layer, nodes []*node, visit func(*node, io.Reader) error) error {
	wanted := map[*layer.Layer]map[int]*node{}
	for _, n := range nodes {
		if wanted[n.from.layer] == nil {
			wanted[n.from.layer] = map[int]*node{}
		}
		wanted[n.from.layer][n.from.index] = n
	}
	for i := range layers {
		here, index := wanted[&layers[i]], 0
		if here == nil {
			continue
		}
		err := layers[i].Walk(func(_ layer.Entry, content io.Reader) error {
			if index++; here[index] == nil {
				return nil
			}
			return visit(here[index], content)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
