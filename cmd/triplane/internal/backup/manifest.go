package backup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
)

// The layout of a backup, and its version. That stands for the data directory's format and the streams' layout too,
// so it counts up with either.
const (
	format       = 1
	manifestFile = "backup.json"
	streamsDir   = "streams"
	dataDir      = "data"
)

type manifest struct {
	Format int `json:"format"`
	// Time is when the job log was copied. All that was logged by then is in the backup.
	Time    time.Time                   `json:"time"`
	Streams map[bus.Stream]bus.Snapshot `json:"streams"`
	// Settings are those that changed during the backup, since a snapshot has neither the old nor the new of
	// a message that is replaced under it.
	Settings []setting `json:"settings"`
}

type setting struct {
	Subject string `json:"subject"`
	Data    []byte `json:"data"`
}

func snapshotFile(stream bus.Stream) string { return path.Join(streamsDir, string(stream)+".s2") }

// largestManifest is far above real use: a stream takes about 1 KiB of it.
const largestManifest = 64 << 20

func readManifest(name string) (manifest, error) {
	file, err := openRegular(name)
	if err != nil {
		return manifest{}, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, largestManifest+1))
	if err != nil {
		return manifest{}, err
	}
	if len(text) > largestManifest {
		return manifest{}, fmt.Errorf("it is over %d MiB", largestManifest>>20)
	}
	return parseManifest(text)
}

// parseManifest reads the format before the rest, whose shape depends on it.
func parseManifest(text []byte) (m manifest, _ error) {
	var head struct{ Format int }
	switch err := json.Unmarshal(text, &head); {
	case err != nil:
		return m, err
	case head.Format > format:
		return m, fmt.Errorf("%w: it has the format %d, and this release reads %d: upgrade triplane", events.ErrNewer, head.Format, format)
	case head.Format < 1:
		return m, errors.New("it has no format")
	}
	if err := json.Unmarshal(text, &m); err != nil {
		return m, err
	}
	// A restore deletes each stream that is named here, on a NATS that may have other users.
	for stream, snapshot := range m.Streams {
		if !strings.HasPrefix(string(stream), "TRIPLANE_") || snapshot.Config == nil {
			return m, fmt.Errorf("it has no settings for the stream %.100q, or that is not one of Triplane's", stream)
		}
	}
	return m, nil
}
