package open

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func TestCopying(t *testing.T) {
	t.Parallel()
	b := open(up(t))
	cp := func(from, to string) harness.Result {
		return b.Run("sandbox", "cp", strings.Replace(from, "@", b.id+":", 1), strings.Replace(to, "@", b.id+":", 1))
	}
	big := noise(3 << 20) // more than a message holds
	b.Write("src/deep/big", big)
	b.Sh("src", "echo 'echo hello' >run; chmod 755 run; : >empty; mkdir void; ln -s /etc/passwd link; touch -d 2001-01-01 run")
	const listing = "find . -printf '%p %y %l\\n' | sort"
	want := b.Sh("src", listing) + "\n"

	b.sh("mkdir there; touch -d '1 hour ago' there/old").OK()
	for to, lands := range map[string]string{"@named": "named", "@there": "there/src", "@/tmp/new/": "/tmp/new/src", "@": "src"} {
		cp("src", to).OK()
		assert.Equal(t, want, b.sh(listing, "--cwd", lands).OK(), to)
	}
	assert.Contains(t, cp("-", "@folder/").Exits(2).Stderr, "name the file")
	cp("src/.", "@there").OK()
	assert.Equal(t, "hello\n", b.sh("test there/run -nt there/old && there/run").OK(), "a copy is new, and keeps its mode")
	cp("src/run", "@/tmp").OK()
	cp("src/empty", "@a b/c&d").OK()
	assert.Equal(t, "hello\n", b.sh("test -f 'a b/c&d' && /tmp/run").OK())

	stdin := b.Command("sandbox", "cp", "-", b.id+":/tmp/run")
	stdin.Stdin = strings.NewReader("echo again")
	b.Launch(stdin).Wait().OK()
	assert.Equal(t, "again\n", b.sh("/tmp/run").OK(), "it keeps the mode of the file that it replaces")

	b.do("stop").OK()
	b.Sh(".", "mkdir out")
	for to, lands := range map[string]string{"back": "back", "out": "out/named"} {
		cp("@named", to).OK()
		assert.Equal(t, want, b.Sh(lands, listing)+"\n", to)
		assert.Equal(t, "hello", b.Sh(lands, "./run"))
	}
	cp("@named/.", "out").OK()
	assert.Equal(t, events.BlobOf([]byte(big)), events.BlobOf([]byte(b.Read("out/deep/big"))))
	cp("@", "whole").OK()
	assert.FileExists(t, b.Path("whole/there/old"))
	cp("@/tmp/run", "out/run").OK()
	assert.Equal(t, "echo again", b.Read("out/run"))
	assert.Equal(t, events.BlobOf([]byte(big)), events.BlobOf([]byte(cp("@named/deep/big", "-").OK())))
	assert.Empty(t, cp("@named/empty", "-").OK())

	for _, refused := range [][2]string{
		{"@absent", "x"}, {"absent", "@x"}, {"@named", "-"}, {"src/run", "@/usr/run"}, {"src", "@named/run"}, {"@named", "out/run"},
		{"@named/run", "no/folder"}, {"src", "x"}, {"@src", "@x"},
	} {
		cp(refused[0], refused[1]).Exits(2)
	}
	assert.NoFileExists(t, b.Path("x"))
}

func TestAChangeThatCannotBeSavedIsNoSuccess(t *testing.T) {
	t.Parallel()
	w := up(t)
	w.Write("job.yaml", "agent_compute_contract: {execution_plane: {resources: {disk: 64MiB}}}\nsteps: [{open: true}]")
	b := open(w, "job.yaml")
	b.sh("echo kept >file").OK()
	assert.Contains(t, b.sh("echo undone >file; truncate -s 1G sparse").Exits(125).Stderr, "is undone")
	assert.Equal(t, events.ReasonOutOfDisk, w.Await(b.id, harness.Final).Reason)
	e := w.Evidence(b.id)
	assert.Contains(t, e.File(receipt.PatchFile), "+kept\n")
	assert.Contains(t, e.Risks(), "commands_rolled_back")
}
