package mcptools

import (
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAJobTakesFilesOnlyFromTheRoot(t *testing.T) {
	dir, err := realPath(t.TempDir())
	require.NoError(t, err)
	root := filepath.Join(dir, "project")
	for _, folder := range []string{"project/src", "project-private/keys"} {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, folder), 0o755))
	}
	require.NoError(t, os.Symlink("../project-private/keys", filepath.Join(root, "out")))
	require.NoError(t, os.Symlink("src", filepath.Join(root, "in")))

	for path, allowed := range map[string]bool{
		".": true, "./src/": true, "in": true, root: true, root + "/src": true,
		"..": false, "../project-private": false, "out": false, root + "/out/..": false, root + "-private": false, "/": false, "absent": false,
		"file://" + dir: false, "git@git.test:acme/shop.git": false, "ssh://git.test/shop": false,
	} {
		for _, field := range []string{"source: {dir: %q}", "source: {git: %q}", "files: {f: {path: %q}}"} {
			args := jobArgs{Job: fmt.Sprintf("steps: [{run: make}]\n"+field, path)}
			_, _, err := Options{Root: root}.describe(args)
			assert.Equal(t, allowed, err == nil, "%s: %v", args.Job, err)
			_, _, err = Options{}.describe(args)
			require.Error(t, err, "with no root: %s", args.Job)
		}
		_, _, err := Options{Root: root}.describe(jobArgs{Dir: path})
		assert.Equal(t, allowed, err == nil, "%s: %v", path, err)
	}
	_, _, err = Options{}.describe(jobArgs{Job: "{steps: [{run: make}], source: {git: 'https://git.test/shop'}}"})
	require.NoError(t, err)
}

func TestAJobKeepsToTheContractsThatWereNamed(t *testing.T) {
	o := Options{Contracts: []string{"fix", "review"}}
	job, _, err := o.describe(jobArgs{Job: "{steps: [{run: make}], input: {a: '1', b: '1'}}", Input: map[string]string{"b": "2"}})
	require.NoError(t, err)
	assert.Equal(t, "fix", job.ContractName)
	assert.Equal(t, map[string]string{"a": "1", "b": "2"}, job.Input)
	job, _, err = o.describe(jobArgs{Contract: "review"})
	require.NoError(t, err)
	assert.Equal(t, "review", job.ContractName)

	for _, args := range []jobArgs{{Contract: "wide"}, {Job: "contract: wide"}, {Job: "agent_compute_contract: {}"}, {Job: "agent_compute_contract: {}", Contract: "fix"}} {
		_, _, err := o.describe(args)
		require.ErrorContains(t, err, "name one of: fix, review", args)
	}
}

func TestAnExcerptSaysWhereItsGapStarts(t *testing.T) {
	e := &excerpt{next: 100, hint: "from"}
	for range 30 {
		fmt.Fprint(e, strings.Repeat("x", 1023)+"\n")
	}
	fmt.Fprint(e, "end\xff")
	assert.EqualValues(t, 100+30<<10+4, e.next)
	assert.Contains(t, e.String(), fmt.Sprintf("[%d bytes left out: use from %d]", 6<<10+4, 100+headSize))
	assert.True(t, strings.HasSuffix(e.String(), "end\ufffd"))
}

func TestPagesAddUpToTheFile(t *testing.T) {
	for file, encoding := range map[string]string{"": "", strings.Repeat("€", pageSize): "", strings.Repeat("\xff", pageSize+1): "base64"} {
		var whole strings.Builder
		for offset, more := int64(0), true; more; more = offset > 0 {
			p, err := readPage(offset, func(w io.Writer) error {
				_, err := io.CopyBuffer(w, io.LimitReader(strings.NewReader(file), 1<<30), make([]byte, 1000))
				return err
			})
			require.NoError(t, err)
			require.Equal(t, encoding, p.Encoding)
			require.EqualValues(t, len(file), p.Size)
			content := []byte(p.Content)
			if encoding != "" {
				content, err = base64.StdEncoding.DecodeString(p.Content)
				require.NoError(t, err)
			}
			whole.Write(content)
			offset = p.NextOffset
		}
		assert.Equal(t, file, whole.String())
	}
}
