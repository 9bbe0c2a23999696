// Package s3test runs SeaweedFS for tests, on loopback. It needs the program weed.
package s3test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/porttest"
	"github.com/triplane-run/triplane/pkg/events"
)

// The server's credentials.
const (
	// Credential is the name by which buckets refer to Secret, which may do anything.
	Credential = "s3"
	Secret     = "admin:admin-secret"
	// ReadOnlySecret may only read and list.
	ReadOnlySecret = "reader:reader-secret"
)

const identities = `{"identities": [
	{"name": "admin", "credentials": [{"accessKey": "admin", "secretKey": "admin-secret"}], "actions": ["Admin", "Read", "Write", "List", "Tagging"]},
	{"name": "reader", "credentials": [{"accessKey": "reader", "secretKey": "reader-secret"}], "actions": ["Read", "List"]}
]}`

// Server is a running SeaweedFS. It takes some seconds to start, so share one among many cases.
type Server struct {
	// Endpoint is its URL, and SecretFile holds Secret.
	Endpoint, SecretFile string
	Client               *minio.Client
}

// Start returns a server that stores objects, and ends it with the test.
func Start(t testing.TB) *Server {
	t.Helper()
	dir := t.TempDir()
	s := &Server{SecretFile: filepath.Join(dir, "secret")}
	require.NoError(t, os.WriteFile(s.SecretFile, []byte(Secret), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600))
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	defer log.Close()

	ports := map[string]string{}
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		for _, flag := range []string{part + ".port", part + ".port.grpc"} {
			ports[flag] = strconv.Itoa(int(porttest.Reserve(t).Port()))
		}
	}
	weed := exec.Command("weed", "-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=1000",
		"-filer.localSocket=filer.sock", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock")
	for flag, port := range ports {
		weed.Args = append(weed.Args, "-"+flag+"="+port)
	}
	weed.Dir, weed.Env, weed.Stdout, weed.Stderr = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}, log, log
	require.NoError(t, weed.Start(), "these tests need SeaweedFS")
	t.Cleanup(func() {
		_ = weed.Process.Kill()
		_ = weed.Wait()
		for _, port := range ports { // it makes these whatever TMPDIR says
			sockets, _ := filepath.Glob("/tmp/seaweedfs-*-" + port + ".sock")
			for _, socket := range sockets {
				os.Remove(socket)
			}
		}
	})

	s.Endpoint = "http://127.0.0.1:" + ports["s3.port"]
	access, secret, _ := strings.Cut(Secret, ":")
	s.Client, err = minio.New("127.0.0.1:"+ports["s3.port"], &minio.Options{Creds: credentials.NewStaticV4(access, secret, ""), Region: "us-east-1"})
	require.NoError(t, err)
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if err = s.tryStoring(t); err == nil {
			return s
		}
		if time.Now().After(deadline) {
			said, _ := os.ReadFile(log.Name())
			t.Fatalf("SeaweedFS did not start: %v\n%s", err, said)
		}
	}
}

func (s *Server) tryStoring(t testing.TB) error {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.Endpoint, "http://"))
	if err != nil {
		return err
	}
	conn.Close()
	_ = s.Client.MakeBucket(t.Context(), "ready", minio.MakeBucketOptions{}) // an earlier try may have
	// This waits for the first volume, which SeaweedFS makes only 15 seconds after its start.
	_, err = s.Client.PutObject(t.Context(), "ready", "probe", strings.NewReader("probe"), 5, minio.PutObjectOptions{DisableContentSha256: true})
	return err
}

// Bucket makes a new bucket.
func (s *Server) Bucket(t testing.TB) config.S3 { return s.bucket(t, minio.MakeBucketOptions{}) }

// LockedBucket makes a new bucket with object lock, and so with versions.
func (s *Server) LockedBucket(t testing.TB) config.S3 {
	return s.bucket(t, minio.MakeBucketOptions{ObjectLocking: true})
}

func (s *Server) bucket(t testing.TB, options minio.MakeBucketOptions) config.S3 {
	t.Helper()
	at := config.S3{Endpoint: s.Endpoint, Bucket: "b" + events.NewID(), Credential: Credential}
	require.NoError(t, s.Client.MakeBucket(t.Context(), at.Bucket, options))
	return at
}

// Config returns a config that has Credential, and nothing else.
func (s *Server) Config() *config.Config {
	return &config.Config{Credentials: map[string]config.Credential{Credential: {FromFile: s.SecretFile}}}
}

// Keys lists the objects of a bucket that have any version left.
func (s *Server) Keys(t testing.TB, at config.S3) []string {
	t.Helper()
	var keys []string
	for o := range s.Client.ListObjectsIter(t.Context(), at.Bucket, minio.ListObjectsOptions{Prefix: at.Prefix, Recursive: true, WithVersions: true}) {
		require.NoError(t, o.Err)
		if !strings.HasSuffix(o.Key, "/") {
			keys = append(keys, o.Key)
		}
	}
	return keys
}

// YAML writes a bucket as a config file has it.
func YAML(at config.S3) string {
	return fmt.Sprintf("{endpoint: %q, bucket: %s, prefix: %q, credential: %s}", at.Endpoint, at.Bucket, at.Prefix, at.Credential)
}
