package config

import (
	"cmp"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/lazy"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// DefaultStore names the blob store of a job for which no other is chosen.
const DefaultStore = "default"

// Stores says where files are kept. The default is the data directory.
type Stores struct {
	// Blobs names the stores of working files. The one named default takes the data directory's place.
	Blobs map[string]Store `json:"blobs"`
	// Evidence names the destinations of sealed evidence. The one named immutable_job_artifacts takes the
	// data directory's place.
	Evidence map[string]Destination `json:"evidence"`
	// Inputs names the buckets from which a job may take files.
	Inputs map[string]S3 `json:"inputs"`
	// Drives names the places in S3 that a drive may be written back to. One under Inputs can only be read.
	Drives map[string]S3 `json:"drives"`
	// SigningKey is the evidence service's key file. The default is one that it makes in the data directory.
	SigningKey string `json:"signing_key"`
}

// Store is a folder, or a place in S3.
type Store struct {
	// Region is the operator's name for where it lies, as pools and policy use it.
	Region string `json:"region"`
	Dir    string `json:"dir"`
	S3     *S3    `json:"s3"`
}

// Destination is where evidence goes.
type Destination struct {
	// Copies each hold all of it. Only the built-in destination may have none, and is then the data directory.
	Copies []Store `json:"copies"`
	// Lock is the mode of S3's object lock. The default is compliance, in the buckets that have object lock.
	Lock Lock `json:"lock"`
	// Expire removes evidence once its retain_days have passed. Otherwise all of it is kept.
	Expire bool `json:"expire"`
}

// Lock is a mode of object lock. A destination that names Compliance or Governance demands it of every copy.
type Lock string

// The modes.
const (
	Compliance Lock = "compliance"
	Governance Lock = "governance"
	NoLock     Lock = "none"
)

// S3 is a bucket, or the part of one under a prefix.
type S3 struct {
	// Endpoint is a URL.
	Endpoint string `json:"endpoint"`
	Bucket   string `json:"bucket"`
	Prefix   string `json:"prefix"`
	// Region is the provider's own, for signatures. The default is the one in an AWS endpoint, or us-east-1.
	Region string `json:"region"`
	// Credential names a secret of the form ACCESS_KEY:SECRET_KEY, which :SESSION_TOKEN may follow.
	Credential string `json:"credential"`
	CAFile     string `json:"ca_file"`
}

// Holds reports whether a key of a bucket lies within the place.
func (s S3) Holds(bucket, key string) bool {
	return s.Bucket == bucket && (s.Prefix == "" || strings.HasPrefix(key, strings.TrimSuffix(s.Prefix, "/")+"/"))
}

// Record returns what a job's submission says of the stores with these names, of which an empty one asks
// for the default. Where that is the data directory the name stays empty, so a job finds its files there
// even after the operator has named another default.
func (s Stores) Record(blobs, evidence string) events.Stores {
	blobs, evidence = cmp.Or(blobs, DefaultStore), cmp.Or(evidence, contract.BuiltInDestination)
	at := events.Stores{BlobsRegion: s.Blobs[blobs].Region, EvidenceRegions: s.Evidence[evidence].Regions()}
	if _, named := s.Blobs[blobs]; named || blobs != DefaultStore {
		at.Blobs = blobs
	}
	if len(s.Evidence[evidence].Copies) > 0 || evidence != contract.BuiltInDestination {
		at.Evidence = evidence
	}
	return at
}

// Regions lists, in order, those in which a copy lies.
func (d Destination) Regions() []string {
	var regions []string
	for _, c := range d.Copies {
		if c.Region != "" {
			regions = append(regions, c.Region)
		}
	}
	slices.Sort(regions)
	return slices.Compact(regions)
}

// Paths lists the folders and the key file, which no sandbox may see.
func (s Stores) Paths() []string {
	if s.SigningKey == "" {
		return s.Dirs()
	}
	return append(s.Dirs(), s.SigningKey)
}

// Dirs lists the stores and the copies that are folders.
func (s Stores) Dirs() []string {
	var dirs []string
	for _, store := range s.Blobs {
		dirs = append(dirs, store.Dir)
	}
	for _, destination := range s.Evidence {
		for _, store := range destination.Copies {
			dirs = append(dirs, store.Dir)
		}
	}
	return slices.DeleteFunc(dirs, func(dir string) bool { return dir == "" })
}

// places maps the field of each store to an address that starts those of all the files in it.
type places map[string]string

func (c *checker) stores() {
	c.anchorStore("stores.signing_key", &c.Stores.SigningKey)
	own := places{}
	for name, store := range c.Stores.Blobs {
		field := c.storeName("stores.blobs", name)
		own[field] = c.store(field, &store)
		c.Stores.Blobs[name] = store
	}
	for name, destination := range c.Stores.Evidence {
		c.destination(name, destination, own)
	}
	for field, place := range own {
		c.apart(field, place, own)
	}
	for section, buckets := range map[string]map[string]S3{"stores.inputs": c.Stores.Inputs, "stores.drives": c.Stores.Drives} {
		for name, bucket := range buckets {
			field := c.storeName(section, name)
			c.apart(field, c.s3(field, &bucket), own)
			buckets[name] = bucket
		}
	}
}

var (
	storeNameForm = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)
	bucketForm    = lazy.Regexp(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)
)

func (c *checker) storeName(section, name string) (field string) {
	field = strictyaml.Key(section, name)
	if !storeNameForm().MatchString(name) {
		c.report(field, strictyaml.Quote(name)+" cannot be the name of a store", "use letters, digits, dots, hyphens and underscores")
	}
	return field
}

func (c *checker) destination(name string, d Destination, own places) {
	field := c.storeName("stores.evidence", name)
	if len(d.Copies) == 0 && name != contract.BuiltInDestination {
		c.report(field+".copies", "is missing", "list at least one folder or bucket")
	}
	for i := range d.Copies {
		at := strictyaml.Index(field+".copies", i)
		own[at] = c.store(at, &d.Copies[i])
		if len(d.Copies) > 1 && d.Copies[i].Region == "" {
			c.report(at+".region", "is missing", "say where each copy lies, since a seal must reach two regions")
		}
	}
	// A write would reach one copy, and a reader could then do without none: it might be the one with a hold.
	if len(d.Copies) > 1 && !slices.ContainsFunc(d.Copies, func(s Store) bool { return s.Region == "" || s.Region != d.Copies[0].Region }) {
		c.report(field+".copies", "all lie in one region", "keep one, or give those that can fail apart a region each")
	}
	switch d.Lock {
	case "", NoLock:
	case Compliance, Governance:
		if len(d.Copies) == 0 || slices.ContainsFunc(d.Copies, func(s Store) bool { return s.S3 == nil }) {
			c.report(field+".lock", "a folder has no object lock", "keep every copy in S3, or remove the field")
		}
	default:
		c.report(field+".lock", strictyaml.Quote(string(d.Lock))+" is not a mode of object lock", "write compliance, governance or none")
	}
}

func (c *checker) store(field string, s *Store) (place string) {
	switch {
	case (s.Dir == "") == (s.S3 == nil):
		c.report(field, "must say where the files lie", "give dir or s3, and not both")
		return ""
	case s.S3 != nil:
		return c.s3(field+".s3", s.S3)
	default:
		c.anchorStore(field+".dir", &s.Dir)
		return strings.TrimSuffix(filepath.Clean(s.Dir), "/") + "/"
	}
}

func (c *checker) s3(field string, s *S3) (place string) {
	c.anchor(field+".ca_file", &s.CAFile)
	u, err := url.Parse(s.Endpoint)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.TrimSuffix(s.Endpoint, "/") != u.Scheme+"://"+u.Host {
		c.report(field+".endpoint", "must be a URL with no more than a host and a port", "write it like https://s3.eu-west-1.amazonaws.com")
		return ""
	}
	if s.CAFile != "" && u.Scheme != "https" {
		c.report(field+".ca_file", "is of no use without TLS", "give an https endpoint, or remove the field")
	}
	if !bucketForm().MatchString(s.Bucket) {
		c.report(field+".bucket", strictyaml.Quote(s.Bucket)+" is not the name of a bucket", "give the bare name; a path within it is the prefix")
	}
	if inner := strings.TrimSuffix(s.Prefix, "/"); s.Prefix != "" && path.Clean("/"+inner) != "/"+inner || s.Prefix == "/" {
		c.report(field+".prefix", strictyaml.Quote(s.Prefix)+" is not a plain path", "write it like triplane/blobs")
	}
	if s.Credential == "" {
		c.report(field+".credential", "is missing", "name a credential whose secret is ACCESS_KEY:SECRET_KEY")
	}
	c.keptCredential(field+".credential", s.Credential, "the store")
	return path.Join(strings.ToLower(u.Host), s.Bucket, s.Prefix) + "/"
}

// apart refuses stores that overlap: one's sweep would remove the other's files, two copies would be one,
// and a job could name another tenant's file as its input.
func (c *checker) apart(field, place string, others places) {
	for _, name := range slices.Sorted(maps.Keys(others)) {
		other := others[name]
		if name != field && place != "" && other != "" && (strings.HasPrefix(place, other) || strings.HasPrefix(other, place)) {
			c.report(field, "overlaps "+name, "give each a folder, a bucket or a prefix of its own")
			return
		}
	}
}
