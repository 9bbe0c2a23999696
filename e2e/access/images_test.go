package access

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/oci"
	"github.com/triplane-run/triplane/internal/oci/ocitest"
	"github.com/triplane-run/triplane/pkg/events"
)

// commonImage is imported into both tenants.
const commonImage = "common:1"

var (
	imageFiles = &ocitest.Store{}
	emptyTar   = make([]byte, 1024)
	tinyImage  = imageFiles.Image(nil, emptyTar)
)

func (c caller) uploadImage(t *testing.T, digest string) {
	contents, err := oci.Inventory(t.Context(), imageFiles, digest)
	require.NoError(t, err)
	for _, file := range contents.Files {
		_, err := c.Upload(t.Context(), bytes.NewReader(imageFiles.Get(file.Digest)))
		require.NoError(t, err)
	}
}

func (c caller) nameImage(t *testing.T, name, digest string) answer {
	return c.call(t, http.MethodPost, "/v1/images", fmt.Sprintf(`{"reference": %q, "digest": %q}`, name, digest))
}

func (s *stage) importCommonImage(t *testing.T) {
	for _, tenant := range []string{"payments", "search"} {
		s.operator.in(tenant).uploadImage(t, tinyImage)
		a := s.operator.in(tenant).nameImage(t, commonImage, tinyImage)
		require.Equal(t, http.StatusOK, a.status, a)
	}
	s.admin = s.holder(t, "payments", "importer", events.RoleAdmin)
}

func (s *stage) image(t *testing.T) target {
	a := s.admin.nameImage(t, "spare", tinyImage)
	require.Equal(t, http.StatusOK, a.status, a)
	return target{id: "spare"}
}

func (s *stage) checkImages(t *testing.T, admin, outsider caller) {
	// For the outsider the name leads to a registry, which is not theirs to reach.
	name := ocitest.Serve(t, &ocitest.Store{}) + "/ledger"
	digest := imageFiles.Image([]string{"OWNER=payments"}, emptyTar)
	admin.uploadImage(t, digest)
	require.Equal(t, http.StatusOK, admin.nameImage(t, name, digest).status)

	for _, image := range []string{name, name + "@" + digest} {
		job := fmt.Sprintf(`{"image": %q, "steps": [{"approval": "look"}, {"run": ["/absent"]}]}`, image)
		assert.Equal(t, http.StatusOK, s.ci.call(t, http.MethodPost, "/v1/jobs", job).status)
		assert.Equal(t, events.Invalid, problemIn(t, outsider.call(t, http.MethodPost, "/v1/jobs", job)).Code)
	}
	assert.Contains(t, problemIn(t, outsider.nameImage(t, "theirs", digest)).Message, "is not in the store")
	_, err := s.ci.PullImage(t.Context(), events.PullRequest{Reference: name}, nil)
	require.NoError(t, err)
	assert.Contains(t, admin.call(t, http.MethodGet, "/v1/images", "").body, digest)
	assert.NotContains(t, outsider.call(t, http.MethodGet, "/v1/images", "").body, digest)

	for _, a := range []answer{
		admin.nameImage(t, commonImage, digest), admin.call(t, http.MethodDelete, "/v1/images/"+commonImage, ""),
		admin.call(t, http.MethodPost, "/v1/images/prune", `{"all_tenants": true}`),
	} {
		assert.Contains(t, problemIn(t, a).Message, "only the operator")
	}
}
