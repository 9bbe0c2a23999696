//go:build tools

package s3

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/blob/s3/s3test"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/events"
)

// smallestPart is S3's limit.
const smallestPart = 5 << 20

type fixture struct {
	*s3test.Server
	t *testing.T
	// plain and locked are shared, since SeaweedFS gives each bucket files of its own.
	plain, locked config.S3
}

func TestToolSeaweedFS(t *testing.T) {
	server := s3test.Start(t)
	plain, locked := server.Bucket(t), server.LockedBucket(t)
	for name, test := range map[string]func(fixture){
		"what is put is read back":            fixture.readsBack,
		"the first writer wins":               fixture.firstWins,
		"a large file goes in parts":          fixture.parts,
		"only a missing file is lost":         fixture.onlyMissingIsLost,
		"what is old expires":                 fixture.expires,
		"locks hold":                          fixture.locks,
		"a borrower reads and creates":        fixture.borrows,
		"a signature allows its request only": fixture.signatureIsNarrow,
	} {
		t.Run(name, func(t *testing.T) {
			f := fixture{server, t, plain, locked}
			f.plain.Prefix, f.locked.Prefix = "under/"+events.NewID(), events.NewID()+"/"
			test(f)
		})
	}
}

func (f fixture) open(at config.S3, lock config.Lock) (*Store, blob.Bucket) {
	s, err := Open(f.Config(), at, lock)
	require.NoError(f.t, err)
	return s, f.bucket(s)
}

func (f fixture) bucket(s *Store) blob.Bucket {
	s.partSize = smallestPart
	return blob.New(f.t.TempDir(), blob.Place{Backend: s})
}

func (f fixture) put(b blob.Bucket, data []byte) events.Blob {
	stored, err := b.PutBytes(data)
	require.NoError(f.t, err)
	read, err := b.Read(stored.Digest)
	require.NoError(f.t, err)
	require.True(f.t, bytes.Equal(data, read))
	found, err := b.Stat(stored.Digest)
	require.NoError(f.t, err)
	require.Equal(f.t, events.BlobOf(data), found)
	return stored
}

func large() []byte {
	data := make([]byte, smallestPart+1000)
	rand.Read(data)
	return data
}

func (f fixture) readsBack() {
	for _, at := range []config.S3{f.plain, f.locked} {
		_, top := f.open(at, "")
		one, twin := top.In("acme", "one"), top.In("acme", "one-more")
		stored := f.put(one, []byte("abc"))
		f.put(one, []byte("abc"))
		require.NoError(f.t, twin.Share(one, stored.Digest))
		require.ErrorIs(f.t, twin.Share(one, events.BlobOf([]byte("other")).Digest), fs.ErrNotExist)
		for _, name := range []string{"note.2", "note.1", "note", "note.empty"} {
			_, err := twin.PutNamed(name, []byte(strings.TrimSuffix(name, "note.empty")))
			require.NoError(f.t, err)
		}
		require.NoError(f.t, twin.Delete("note"))
		names, err := twin.Names("note")
		require.NoError(f.t, err)
		assert.Equal(f.t, []string{"note.1", "note.2", "note.empty"}, names)
		names, err = top.In("acme").Names("")
		require.NoError(f.t, err)
		assert.Equal(f.t, []string{"one", "one-more"}, names)

		require.NoError(f.t, one.Remove())
		require.ErrorIs(f.t, one.Verify(stored.Digest), fs.ErrNotExist)
		require.NoError(f.t, twin.Verify(stored.Digest))
		require.NoError(f.t, twin.Remove())
		assert.Empty(f.t, f.Keys(f.t, at))
	}
}

func (f fixture) firstWins() {
	for _, at := range []config.S3{f.plain, f.locked} {
		_, b := f.open(at, "")
		got := make([]string, 3) // SeaweedFS makes each loser wait for a second
		var writers sync.WaitGroup
		for i := range got {
			writers.Go(func() {
				stored, err := b.PutNamed("receipt", fmt.Append(nil, i))
				got[i] = fmt.Sprint(string(stored), err)
			})
		}
		writers.Wait()
		stored, err := b.Named("receipt")
		require.NoError(f.t, err)
		assert.Equal(f.t, strings.Repeat(fmt.Sprint(string(stored), nil), len(got)), strings.Join(got, ""))
	}
}

func (f fixture) parts() {
	s, b := f.open(f.plain, "")
	first := large()
	f.put(b, first)
	for _, data := range [][]byte{first, large()} {
		stored, err := b.PutNamed("big", data)
		require.NoError(f.t, err)
		assert.True(f.t, bytes.Equal(first, stored))
	}

	unfinished := func() (n int) {
		for upload := range f.Client.ListIncompleteUploads(f.t.Context(), f.plain.Bucket, f.plain.Prefix, true) {
			require.NoError(f.t, upload.Err)
			n++
		}
		return n
	}
	assert.Zero(f.t, unfinished())
	id, err := s.client.NewMultipartUpload(f.t.Context(), f.plain.Bucket, s.object("abandoned"), minio.PutObjectOptions{})
	require.NoError(f.t, err)
	_, err = s.client.PutObjectPart(f.t.Context(), f.plain.Bucket, s.object("abandoned"), id, 1, strings.NewReader("abc"), 3, minio.PutObjectPartOptions{})
	require.NoError(f.t, err)
	require.NoError(f.t, b.AbortUploads(time.Now().Add(-time.Hour)))
	assert.Equal(f.t, 1, unfinished())
	require.NoError(f.t, b.AbortUploads(time.Now().Add(time.Hour)))
	assert.Zero(f.t, unfinished())
}

func (f fixture) onlyMissingIsLost() {
	digest, secret := events.BlobOf([]byte("abc")).Digest, filepath.Join(f.t.TempDir(), "secret")
	read := func(at config.S3) []error {
		s, err := Open(&config.Config{Credentials: map[string]config.Credential{at.Credential: {FromFile: secret}}}, at, "")
		require.NoError(f.t, err)
		_, err = f.bucket(s).Stat(digest)
		return []error{err, f.bucket(s).Verify(digest)}
	}
	noBucket := f.plain
	noBucket.Bucket = "no-such-bucket"
	for _, c := range []struct {
		secret string
		at     config.S3
		says   string
	}{
		{"", f.plain, "no such file"}, {"bare", f.plain, "ACCESS_KEY:SECRET_KEY"},
		{"admin:wrong", f.plain, "signature"}, {s3test.Secret, noBucket, "bucket does not exist"},
	} {
		if c.secret != "" {
			require.NoError(f.t, os.WriteFile(secret, []byte(c.secret), 0o600))
		}
		for _, err := range read(c.at) {
			require.ErrorContains(f.t, err, c.says)
			assert.False(f.t, blob.Lost(err), "%v", err)
		}
	}
	for _, err := range read(f.plain) {
		assert.ErrorIs(f.t, err, fs.ErrNotExist)
	}
}

func (f fixture) expires() {
	_, b := f.open(f.plain, "")
	stored := f.put(b.Expiring(), []byte("feed"))
	require.NoError(f.t, b.Expire(time.Now().Add(-time.Hour)))
	require.NoError(f.t, b.Verify(stored.Digest))
	require.NoError(f.t, b.Expire(time.Now().Add(time.Hour)))
	assert.Empty(f.t, f.Keys(f.t, f.plain))
}

func (f fixture) locks() {
	locked := func(s *Store, dir string) bool {
		locked, err := s.Locked(dir)
		require.NoError(f.t, err)
		return locked
	}
	until := time.Now().Add(time.Hour).Truncate(time.Second).UTC()
	for lock, want := range map[config.Lock]minio.RetentionMode{"": minio.Compliance, config.Governance: minio.Governance} {
		s, top := f.open(f.locked, lock)
		dir := want.String()
		stored := f.put(top.In(dir), []byte("abc"))
		assert.False(f.t, locked(s, dir))
		for _, date := range []time.Time{until.Add(-time.Minute), until.Add(-time.Millisecond), until.Add(-time.Minute)} {
			require.NoError(f.t, s.Retain(dir, date))
		}
		mode, date, err := f.Client.GetObjectRetention(f.t.Context(), f.locked.Bucket, s.object(dir+"/"+stored.Digest[len("sha256:"):]), "")
		require.NoError(f.t, err)
		assert.Equal(f.t, want, *mode)
		assert.Equal(f.t, until, date.UTC())
		assert.True(f.t, locked(s, dir))
		require.Error(f.t, top.In(dir).Remove())
		require.NoError(f.t, top.In(dir).Verify(stored.Digest))
	}

	s, top := f.open(f.locked, "")
	f.put(top.In("held"), []byte("abc"))
	require.NoError(f.t, s.Hold("held", true))
	assert.True(f.t, locked(s, "held"))
	require.Error(f.t, top.In("held").Remove())
	require.NoError(f.t, s.Hold("held", false))
	require.NoError(f.t, top.In("held").Remove())

	s, top = f.open(f.plain, "")
	f.put(top.In("job"), []byte("abc"))
	require.NoError(f.t, errors.Join(s.Retain("job", until), s.Hold("job", true), top.In("job").Remove()))
	s, _ = f.open(f.plain, config.Compliance)
	require.ErrorContains(f.t, s.Retain("job", until), "demands object lock")
}

func (f fixture) borrows() {
	lender, _ := f.open(f.plain, "")
	s, err := Borrow(f.plain, lender.Sign)
	require.NoError(f.t, err)
	b := f.bucket(s).In("job")
	f.put(b, []byte("abc"))
	f.put(b, []byte("abc"))
	f.put(b, large())
	require.ErrorIs(f.t, b.Verify(events.BlobOf([]byte("other")).Digest), fs.ErrNotExist)
	require.ErrorContains(f.t, b.Remove(), "not a request that is lent")
	assert.Len(f.t, f.Keys(f.t, f.plain), 2)
}

func (f fixture) signatureIsNarrow() {
	lender, b := f.open(f.plain, "")
	_, err := b.PutNamed("other", []byte("another job's"))
	require.NoError(f.t, err)
	send := func(r Request, key string, change func(http.Header)) int {
		signature, err := lender.Sign(r)
		require.NoError(f.t, err)
		request, err := http.NewRequest(r.Method, fmt.Sprintf("%s/%s/%s?%s", f.Endpoint, f.plain.Bucket, lender.object(key), signature.Query), nil)
		require.NoError(f.t, err)
		request.Header = signature.Header
		change(request.Header)
		response, err := http.DefaultClient.Do(request)
		require.NoError(f.t, err)
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body)
		return response.StatusCode
	}
	asSigned := func(http.Header) {}
	assert.Equal(f.t, http.StatusOK, send(Request{Method: "GET", Key: "other"}, "other", asSigned))
	assert.Equal(f.t, http.StatusForbidden, send(Request{Method: "GET", Key: "own"}, "other", asSigned))
	assert.Equal(f.t, http.StatusPreconditionFailed, send(Request{Method: "PUT", Key: "other"}, "other", asSigned))
	assert.Equal(f.t, http.StatusForbidden, send(Request{Method: "PUT", Key: "other"}, "other", func(h http.Header) { h.Del("If-None-Match") }))

	asCopy := func(h http.Header) { h.Set("X-Amz-Copy-Source", "/"+f.plain.Bucket+"/"+lender.object("other")) }
	assert.NotEqual(f.t, http.StatusOK, send(Request{Method: "PUT", Key: "own"}, "own", asCopy), "a write must not be a way to read")
	id, err := lender.client.NewMultipartUpload(f.t.Context(), f.plain.Bucket, lender.object("own"), minio.PutObjectOptions{})
	require.NoError(f.t, err)
	assert.NotEqual(f.t, http.StatusOK, send(Request{Method: "PUT", Key: "own", Query: "partNumber=1&uploadId=" + id}, "own", asCopy))
}
