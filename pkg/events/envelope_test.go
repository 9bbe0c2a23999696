package events

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
)

func TestAnEnvelopeIsCheckedBeforeItIsDecoded(t *testing.T) {
	const head, steps = "\x82\xa1v\x01\xa4body", "\x81\xa6submit\x81\xa3job\x81\xa5steps"
	for body, why := range map[string]string{
		strings.Repeat("\x91", 1<<20) + "\xc0":                  "nested more than",
		steps + "\xdd\x00\x0f\x00\x00":                          "declares a length",
		steps + "\xdc\xff\xff" + strings.Repeat("\x80", 0xffff): "far more memory",
	} {
		_, err := Decode[Request]([]byte(head + body))
		require.ErrorContains(t, err, why)
	}
}

// The bound on memory must leave room for the values that take the most of it for their size.
func TestTheTersestMessagesAreRead(t *testing.T) {
	rules := slices.Repeat([]contract.NetworkRule{{Host: "a"}}, 1000)
	for name, step := range map[string]contract.Step{
		"steps":     {WaitFor: "a"},
		"arguments": {Run: contract.Command{Args: make([]string, 300)}},
		"rules":     {Network: &contract.StepNetwork{Allow: rules[:100]}},
		"ports":     {Network: &contract.StepNetwork{Allow: []contract.NetworkRule{{Host: "a", Ports: make([]uint16, 32)}}}},
	} {
		readsBack(t, name, Request{Submit: &Submission{Job: contract.Job{Steps: slices.Repeat([]contract.Step{step}, 1000)}}})
	}
	readsBack(t, "risks", Result{Risks: make([]Risk, 50_000)})
	readsBack(t, "denials", Run{Blocked: make([]Blocked, 50_000)})
}

func readsBack[T any](t *testing.T, name string, body T) {
	t.Helper()
	data, err := Encode(body)
	require.NoError(t, err)
	_, err = Decode[T](data)
	require.NoError(t, err, name)
}

func sampleEntry(t testing.TB) []byte {
	job := contract.Job{Labels: map[string]string{"owner": "ci"}}
	for i := range 3 {
		job.Steps = append(job.Steps, contract.Step{Name: fmt.Sprint("step-", i), Run: contract.Command{Shell: "make test"}})
	}
	data, err := Encode(Entry{Revision: 1, Time: time.Now(), Type: "submitted", Request: &Request{ID: "r", Submit: &Submission{Job: job.WithDefaults()}}})
	require.NoError(t, err)
	return data
}

func FuzzDecode(f *testing.F) {
	f.Add(sampleEntry(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		if entry, err := Decode[Entry](data); err == nil {
			_, err = Encode(entry)
			require.NoError(t, err)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	data := sampleEntry(b)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Decode[Entry](data); err != nil {
			b.Fatal(err)
		}
	}
}
