package compat

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/surface"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestSurfaceOfSubjects(t *testing.T) {
	t.Parallel()
	job := events.Ref{Tenant: "TENANT", ID: "JOB"}
	facts := []string{
		"a producer submits on " + events.SubmitSubject(job.Tenant) + ", in " + string(bus.SubmissionsOf(job.Tenant)),
		"its answer is on " + events.ReplySubject(job.Tenant, "REQUEST") + ", in " + string(bus.RepliesOf(job.Tenant)),
		"a conflict is on " + events.ConflictSubject(job.Tenant, "REQUEST"),
		"a status is on " + job.StatusSubject(),
		"a log is on " + job.LogSubject(),
		// Were it another, a producer's repeat would run the job again.
		"the job with the key KEY is " + events.KeyedID(job.Tenant, "KEY", 0),
	}
	w := harness.New(t)
	w.Serve("nats")
	_, js := connect(t, w)
	eachStream(t, js, func(stream *jetstream.StreamInfo, _ []*jetstream.ConsumerInfo) {
		for _, subject := range stream.Config.Subjects {
			facts = append(facts, fmt.Sprintf("%s stores %s, with the retention %s", stream.Config.Name, subject, stream.Config.Retention))
		}
	})
	surface.Check(t, "testdata/subjects.txt", facts)
}

func TestSurfaceOfTheConfig(t *testing.T) {
	surface.Check(t, "testdata/config.txt", fieldPaths("", reflect.TypeFor[config.Config]()))
}

func fieldPaths(above string, t reflect.Type) (paths []string) {
	switch t.Kind() {
	case reflect.Pointer:
		return fieldPaths(above, t.Elem())
	case reflect.Slice:
		return fieldPaths(above+"[]", t.Elem())
	case reflect.Map:
		return fieldPaths(above+".*", t.Elem())
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				path := strings.TrimPrefix(above+"."+name, ".")
				paths = append(append(paths, path), fieldPaths(path, field.Type)...)
			}
		}
	}
	return paths
}
