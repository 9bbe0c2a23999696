//go:build tools

package compose

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/roots"
)

// share is all that one kind of container is given.
type share struct{ networks, writable, files, variables string }

const (
	onNATS = "ca.pem nats.nk "
	onS3   = "s3 s3-ca.pem "
	data   = "/var/lib/triplane"
)

var natsNode = share{networks: "control execution front", writable: "/var/lib/nats", files: "accounts.conf ca.pem cert.pem key.pem server.conf"}

var shares = map[string]share{
	"intake":    {networks: "control front outside", writable: data, files: onNATS + onS3 + "cert.pem key.pem operator.token"},
	"scheduler": {networks: "control outside", writable: data, files: onNATS + onS3, variables: "ERP_TOKEN SHOP_WRITE"},
	"executor":  {networks: "egress execution", writable: data, files: onNATS + "s3-ca.pem", variables: "MODEL_KEY SHOP_READ"},
	"evidence":  {networks: "control", writable: data, files: onNATS + onS3 + "signing.key", variables: "COPY_KEY"},
	"cleanup":   {networks: "control", writable: data, files: onNATS + onS3, variables: "BLOBS_KEY"},
	"door":      {networks: "front public"},
	"s3":        {networks: "control execution", writable: "/var/lib/s3", files: "cert.pem identities.json key.pem"},
	"provision": {networks: "control", files: onNATS},
	"buckets":   {networks: "control", files: onS3},
	"nats-1":    natsNode, "nats-2": natsNode, "nats-3": natsNode,
}

func checkPrivileges(t *testing.T, s *stack) {
	for _, c := range s.containers(t) {
		assert.False(t, c.HostConfig.Privileged, c.Name)
		assert.True(t, c.HostConfig.ReadonlyRootfs, c.Name)
		assert.Equal(t, []string{"ALL"}, c.HostConfig.CapDrop, c.Name)
		assert.Empty(t, c.HostConfig.PidMode, c.Name)
		assert.Empty(t, c.HostConfig.Devices, c.Name)
		if c.service() == "executor" {
			checkExceptions(t, s, c)
		} else {
			assert.NotEmpty(t, c.HostConfig.MaskedPaths, c.Name)
			assert.Empty(t, c.HostConfig.CapAdd, c.Name)
			assert.Equal(t, []string{"no-new-privileges"}, c.HostConfig.SecurityOpt, c.Name)
			assert.Regexp(t, `^1000\d:1000\d$`, c.Config.User, c.Name)
		}
		if c.service() == "init" {
			assert.Equal(t, []string{"none"}, slices.Collect(maps.Keys(c.NetworkSettings.Networks)), "what holds every key has no network")
			continue
		}

		var networks, writable []string
		for name := range c.NetworkSettings.Networks {
			networks = append(networks, strings.TrimPrefix(name, "triplane_"))
		}
		for _, mount := range c.Mounts {
			if mount.RW {
				writable = append(writable, mount.Destination)
			}
		}
		assert.ElementsMatch(t, strings.Fields(shares[c.service()].networks), networks, c.Name)
		assert.ElementsMatch(t, strings.Fields(shares[c.service()].writable), writable, c.Name)
		if c.State.Running {
			checkProcess(t, c)
		}
	}

	internal := run(t, "docker", "network", "inspect", "--format", "{{.Internal}}", "triplane_front", "triplane_control", "triplane_execution")
	assert.Equal(t, "true\ntrue\ntrue", internal, "these networks lead nowhere")

	for _, executor := range s.containers(t, "executor") {
		// It may divide its cgroup, and not enlarge it.
		const script = `cd /sys/fs/cgroup; test -d memory && cd memory; test -w . && ! test -w memory.max && ! test -w memory.limit_in_bytes`
		run(t, "docker", "exec", executor.Name, "unprivileged", "sh", "-c", script)
	}
}

// checkExceptions holds an executor to those that the manual lists.
func checkExceptions(t *testing.T, s *stack, c container) {
	var added []string
	for _, capability := range c.HostConfig.CapAdd {
		added = append(added, strings.TrimPrefix(capability, "CAP_"))
	}
	assert.ElementsMatch(t, []string{"SYS_ADMIN", "CHOWN", "SETUID", "SETGID", "SETPCAP"}, added, c.Name)

	// Compose sends the profile itself, and turns systempaths=unconfined into an empty list of masks.
	var profile bytes.Buffer
	require.NoError(t, json.Compact(&profile, []byte(read(t, filepath.Join(s.dir, "executor-seccomp.json")))))
	assert.ElementsMatch(t, []string{"no-new-privileges", "seccomp=" + profile.String(), "apparmor=unconfined"}, c.HostConfig.SecurityOpt, c.Name)
	assert.Empty(t, c.HostConfig.MaskedPaths, c.Name)
}

// checkProcess asks the kernel, rather than Docker.
func checkProcess(t *testing.T, c container) {
	proc := "/proc/" + strconv.Itoa(c.State.Pid)
	status := read(t, proc+"/status")
	for _, line := range []string{`Uid:(\t1000\d){4}`, `Gid:(\t1000\d){4}`, `CapPrm:\t0+`, `CapBnd:\t0+`, `NoNewPrivs:\t1`, `Seccomp:\t2`} {
		assert.Regexp(t, "(?m)^"+line+"$", status, c.Name)
	}
	assert.Regexp(t, `(?m)^\S+ / overlay ro,`, read(t, proc+"/mounts"), c.Name)
}

func checkSecrets(t *testing.T, s *stack) {
	// holders maps the content of each private key and credential to the service that has it.
	holders := map[string]string{}
	for _, c := range s.containers(t) {
		if c.service() == "init" {
			continue
		}
		var files, variables []string
		for _, mount := range c.Mounts {
			require.Contains(t, []string{"/run/triplane", "/etc/triplane", shares[c.service()].writable}, mount.Destination, c.Name)
			if mount.Destination == "/run/triplane" {
				files, _ = filepath.Glob(mount.Source + "/*") // it is well formed
			}
		}
		for i, path := range files {
			files[i] = filepath.Base(path)
			if !strings.HasSuffix(path, "ca.pem") && !strings.HasSuffix(path, ".conf") {
				content := read(t, path)
				assert.Contains(t, []string{"", c.service()}, holders[content], "%s of %s is no other service's", files[i], c.Name)
				holders[content] = c.service()
			}
		}
		for _, variable := range c.Config.Env {
			if name, _, _ := strings.Cut(variable, "="); !slices.Contains([]string{"PATH", "TMPDIR", "TRIPLANE_CONFIG", "TRIPLANE_DATA_DIR"}, name) {
				variables = append(variables, name)
			}
		}
		assert.ElementsMatch(t, strings.Fields(shares[c.service()].files), files, c.Name)
		assert.ElementsMatch(t, strings.Fields(shares[c.service()].variables), variables, c.Name)
	}
}

func (s *stack) s3TLS(t *testing.T) *tls.Config {
	config, err := roots.TLS(s.containers(t, "s3")[0].path("/run/triplane/cert.pem"))
	require.NoError(t, err)
	config.ServerName = "s3"
	return config
}

// s3 returns a client with a credential, or with none.
func (s *stack) s3(t *testing.T, credential string) *minio.Client {
	access, secret, _ := strings.Cut(credential, ":")
	transport := &http.Transport{TLSClientConfig: s.s3TLS(t)}
	t.Cleanup(transport.CloseIdleConnections)
	c, err := minio.New(s.containers(t, "s3")[0].address()+":8333", &minio.Options{
		Creds: credentials.NewStaticV4(access, secret, ""), Secure: true, Region: "us-east-1", Transport: transport,
	})
	require.NoError(t, err)
	return c
}

func checkS3(t *testing.T, s *stack) {
	allowed := func(err error) bool {
		code := minio.ToErrorResponse(err).StatusCode
		require.True(t, err == nil || code == http.StatusForbidden || code == http.StatusNotFound, "%v", err)
		return code != http.StatusForbidden
	}
	for service, want := range map[string]string{
		"intake":    "read blobs, write blobs, read evidence",
		"scheduler": "read blobs, write blobs, read evidence",
		"evidence":  "read blobs, read evidence, write evidence",
		"cleanup":   "read blobs, write blobs",
		"executor":  "",
	} {
		var credential string
		if service != "executor" {
			credential = s.secret(t, service, "s3")
		}
		c := s.s3(t, credential)
		var rights []string
		for _, bucket := range []string{"blobs", "evidence"} {
			if _, err := c.StatObject(t.Context(), bucket, ".probe", minio.StatObjectOptions{}); allowed(err) {
				rights = append(rights, "read "+bucket)
			}
			if _, err := c.PutObject(t.Context(), bucket, ".probe", strings.NewReader("probe"), 5, minio.PutObjectOptions{}); allowed(err) {
				rights = append(rights, "write "+bucket)
			}
		}
		assert.Equal(t, want, strings.Join(rights, ", "), service)
		assert.False(t, allowed(c.MakeBucket(t.Context(), "another", minio.MakeBucketOptions{})), "%s can make a bucket", service)
	}

	// The bucket has object lock: not even the service that wrote a version can remove it early.
	evidence := s.s3(t, s.secret(t, "evidence", "s3"))
	locked, err := evidence.PutObject(t.Context(), "evidence", ".locked", strings.NewReader("kept"), 4, minio.PutObjectOptions{
		Mode: minio.Compliance, RetainUntilDate: time.Now().Add(time.Hour), SendContentMd5: true,
	})
	require.NoError(t, err)
	assert.False(t, allowed(evidence.RemoveObject(t.Context(), "evidence", ".locked", minio.RemoveObjectOptions{VersionID: locked.VersionID})))
	checkS3Ports(t, s)
}

// checkS3Ports shows that there is no way to the buckets but S3.
func checkS3Ports(t *testing.T, s *stack) {
	c := s.containers(t, "s3")[0]
	sockets := read(t, fmt.Sprintf("/proc/%d/net/tcp", c.State.Pid))
	more, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp6", c.State.Pid)) // the kernel may lack IPv6
	var open []int64
	for _, listener := range regexp.MustCompile(`: (\w+):(\w+) 0+:0000 0A`).FindAllStringSubmatch(sockets+string(more), -1) {
		if port, _ := strconv.ParseInt(listener[2], 16, 32); !strings.HasSuffix(listener[1], "7F") {
			open = append(open, port)
		}
	}
	assert.ElementsMatch(t, []int64{8333, 18333}, open)

	config := s.s3TLS(t)
	config.NextProtos = []string{"h2"}
	conn, err := tls.Dial("tcp", c.address()+":18333", config)
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Read(make([]byte, 1))
	assert.ErrorContains(t, err, "certificate required", "its gRPC port")
}
