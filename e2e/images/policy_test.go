package images

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/oci/ocitest"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestImagesUnderAPolicy(t *testing.T) {
	t.Parallel()
	r, unlisted, w := newStandIn(t), newStandIn(t), harness.New(t)
	w.Write("vault/.triplane-store", "")
	w.Configure(fmt.Sprintf(`
tenants: {payments: {}}
stores: {blobs: {vault: {dir: ./vault}}}
policy:
  version: "1"
  ceilings:
    listed: {tenants: [payments], images: ["%s/tools:*"]}
    open: {tenants: [payments], data_classes: [public], images: ["*"]}
    apart: {extends: open, data_classes: [personal], stores: {blobs: vault}}
`, r.host))
	w.Setenv("TRIPLANE_TENANT", "payments")
	w.Up("--listen=127.0.0.1:0")
	operator := w.Client()
	operator.Tenant = "payments"
	digestUnder := func(class, image string) string {
		log, err := operator.History(t.Context(), w.Submit(waiting(image, ""), "--input", "data_class="+class))
		require.NoError(t, err)
		return log[0].Request.Submit.Image.Digest
	}
	tools, pushed := r.host+"/tools:1", r.release(t, "1")
	unlisted.release(t, "1")

	assert.Contains(t, refused(t, events.AbovePolicy, try(w, waiting(r.host+"/other:1", ""))), "whose rule images allows only")
	refused(t, events.AbovePolicy, w.Run("image", "pull", r.host+"/other:1", "--json"))
	assert.Contains(t, refused(t, events.Invalid, try(w, waiting(unlisted.host+"/tools:1", ""), "--input", "data_class=public")), "no public address")
	assert.Zero(t, r.requests.Load()+unlisted.requests.Load(), "nothing was dialled")

	own := &ocitest.Store{}
	imported := own.Image(nil, tarOf(t, map[string]string{"version": "the tenant's own"}))
	layout := w.Write("layout.tar", string(tarOf(t, layoutOf(t, own, imported))))
	token := strings.TrimSpace(w.Run("token", "create", "builder", "--role", "admin").OK())
	admin := &client.Client{Server: w.Noted("api.url"), Token: token}
	_, err := admin.ImportImages(t.Context(), layout, client.ImportOptions{Name: tools, DataClass: "public"})
	require.NoError(t, err)
	assert.Equal(t, imported, digestUnder("public", tools))
	assert.Equal(t, pushed, digestUnder("none", tools), "a tenant's import cannot pass for an image that a ceiling lists")
	assert.Contains(t, refused(t, events.Invalid, try(w, waiting(tools, ""), "--input", "data_class=personal")), "--data-class")

	w.Run("image", "import", layout, tools, "--data-class", "personal").OK()
	assert.Equal(t, imported, digestUnder("personal", tools))
	assert.FileExists(t, w.Path("vault/payments/images/"+imported[7:]+"/"+imported[7:]))
	w.Run("image", "import", layout, tools).OK()
	assert.Equal(t, imported, digestUnder("none", tools), "the operator's can")
	assert.Len(t, harness.JSON[[]events.Import](w.Run("image", "rm", tools, "--json")), 2)
	assert.Equal(t, pushed, digestUnder("public", tools))
}
