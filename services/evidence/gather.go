package evidence

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
	"github.com/triplane-run/triplane/services/evidence/signer"
	"github.com/triplane-run/triplane/services/evidence/statement"
)

// gathering puts the subjects of one seal in the archive. A file that is gone or damaged does not stop
// it: every job gets its evidence, which then says what it lacks.
type gathering struct {
	job.Job
	from, to blob.Bucket
	// files maps names in the bundle to digests.
	files map[string]string
	// stored lists the digests that this seal put in the archive, which earlier seals are not among.
	stored []string
	found  statement.Found
}

// seal gathers the files, and stores the envelope that signs them.
func (g *gathering) seal(key *signer.Signer) (*events.Seal, error) {
	if err := g.gather(); err != nil {
		return nil, err
	}
	run := statement.Run(g.Job, g.found)
	envelope, err := signer.Sign(key, g.files, run)
	if err != nil {
		return nil, err
	}
	stored, err := g.to.PutBytes(envelope)
	return &events.Seal{Envelope: stored, Missing: run.Missing}, err
}

func (g *gathering) gather() error {
	err := errors.Join(
		g.write(receipt.InputsFile, g.inputs),
		g.write(receipt.TraceFile, g.trace),
		g.write(receipt.NetworkFile, g.network),
		g.logs(),
		g.outputs(),
		g.result(),
	)
	g.found.InputManifest = g.files[receipt.InputsFile]
	g.stored = slices.Collect(maps.Values(g.files))
	seals := 0
	for _, e := range g.Log {
		if e.Seal != nil {
			seals++
			g.files[fmt.Sprintf("seals/run.%d.dsse.json", seals)] = e.Seal.Envelope.Digest
		}
	}
	slices.Sort(g.found.Lost)
	g.found.Lost = slices.Compact(g.found.Lost)
	return err
}

func (g *gathering) write(name string, fill func(io.Writer) error) error {
	stored, err := g.to.Write(fill)
	g.files[name] = stored.Digest
	return err
}

func (g *gathering) copy(name string, file events.Blob) error {
	err := g.to.Copy(g.from, file.Digest)
	if err == nil {
		g.files[name] = file.Digest
	}
	return g.unlessLost(name, err)
}

// read returns a file that goes into the named one.
func (g *gathering) read(name string, file events.Blob) ([]byte, error) {
	if file.Size == 0 {
		return nil, nil
	}
	data, err := g.from.Read(file.Digest)
	if err != nil {
		return nil, g.unlessLost(name, err)
	}
	return data, nil
}

func (g *gathering) unlessLost(name string, err error) error {
	if blob.Lost(err) {
		g.found.Lost = append(g.found.Lost, name)
		return nil
	}
	return err
}

func (g *gathering) inputs(w io.Writer) error { return writeLines(w, statement.Inputs(g.Job)) }

// trace lists each command, and after it what it was sent and the events that it reported.
func (g *gathering) trace(w io.Writer) error {
	sent := g.sentByTry()
	for _, run := range g.Runs {
		lines := []receipt.TraceLine{{Step: run.Name, Try: run.Try, Command: new(statement.Command(g.Job, run))}}
		if step, _ := g.Named(run.Name); step.Open {
			lines = append(lines, sent[run.Try]...)
		}
		reported, err := g.read(receipt.TraceFile, run.Trace)
		if err != nil {
			return err
		}
		for line := range bytes.Lines(reported) {
			lines = append(lines, receipt.TraceLine{Step: run.Name, Try: run.Try, SelfReported: true, Event: line})
		}
		if err := writeLines(w, lines...); err != nil {
			return err
		}
	}
	return writeLines(w, sent[0]...)
}

func (g *gathering) network(w io.Writer) error {
	for _, run := range g.Runs {
		decisions, err := g.decisions(run)
		if err != nil {
			return err
		}
		if _, err := w.Write(decisions); err != nil {
			return err
		}
	}
	return nil
}

// decisions returns a command's network log. Of one that was lost with its executor, that is the parts
// which were stored as it ran.
func (g *gathering) decisions(run *events.Run) ([]byte, error) {
	if run.Network.Digest != "" {
		return g.read(receipt.NetworkFile, run.Network)
	}
	var all []byte
	for n := 0; ; n++ {
		part, err := g.from.Named(work.NetworkPart(run.Name, run.Try, n))
		if blob.Lost(err) {
			return all, nil
		}
		if err != nil {
			return nil, err
		}
		all = append(all, part...)
	}
}

// logs gives the plain name to the latest try of each command.
func (g *gathering) logs() error {
	for _, run := range g.Runs {
		if step, _ := g.Named(run.Name); step.Open || run.Stdout.Blob.Digest == "" {
			continue // it has none of its own, or was lost with its executor
		}
		name := "logs/" + run.Name
		if run != g.LastRun(run.Name) {
			name = fmt.Sprintf("logs/try-%d/%s", run.Try, run.Name)
		}
		if err := errors.Join(g.copy(name+".stdout", run.Stdout.Blob), g.copy(name+".stderr", run.Stderr.Blob)); err != nil {
			return err
		}
	}
	return nil
}

func (g *gathering) result() error {
	result := g.Collected()
	if result == nil {
		return nil
	}
	manifest, err := g.read("the list of changes and artifacts", result.Manifest)
	if err == nil && manifest != nil {
		err = json.Unmarshal(manifest, &g.found.Manifest)
	}
	if err != nil {
		return err
	}
	files := map[string]events.Blob{}
	if result.Patch.Digest != "" {
		files[receipt.PatchFile] = result.Patch
	}
	for path, artifact := range g.found.Manifest.Artifacts {
		files[receipt.ArtifactsDir+path] = artifact
	}
	for _, name := range g.found.Manifest.Withheld {
		delete(files, name)
	}
	for name, file := range files {
		if err := g.copy(name, file); err != nil {
			return err
		}
	}
	return nil
}
