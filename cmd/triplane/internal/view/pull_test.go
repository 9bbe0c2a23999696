package view

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/pkg/events"
)

func TestAPullRewordsTheLiveLineAndDoesNotFloodAPipe(t *testing.T) {
	t.Parallel()
	var piped strings.Builder
	terminal := &Screen{out: io.Discard, terminal: true}
	defer terminal.Doing("")
	for _, s := range []*Screen{NewScreen(&piped), terminal} {
		show := s.Pulling()
		show(events.Pull{Reference: "registry.test/a:1"})
		show(events.Pull{Reference: "registry.test/a:1", Bytes: 3 << 19, TotalBytes: 3 << 20, Layer: 2, Layers: 3})
	}
	assert.Equal(t, "triplane: pulling registry.test/a:1\n", piped.String())
	assert.Equal(t, "pulling 50% of 3.0MiB, layer 2 of 3: registry.test/a:1", terminal.doing)
}
