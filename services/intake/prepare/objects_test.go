package prepare

import (
	"errors"
	"io"
	"net/http"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/pkg/contract"
)

func TestOnlyAnAnswerOfS3ThatWouldLastRefusesAJob(t *testing.T) {
	refuses := func(err error) bool {
		_, ok := errors.AsType[contract.Problem](unreadable(contract.File{S3: "s3://feeds/rates"}, err))
		return ok
	}
	for _, c := range []struct {
		status int
		code   string
		lasts  bool
	}{
		{http.StatusMovedPermanently, "PermanentRedirect", true},
		{http.StatusBadRequest, "KeyTooLongError", true},
		{http.StatusBadRequest, "InvalidRequest", true},
		{http.StatusForbidden, "InvalidObjectState", true},
		{http.StatusForbidden, "SignatureDoesNotMatch", true},
		{http.StatusBadRequest, "RequestTimeout", false},
		{http.StatusTooManyRequests, "", false},
		{http.StatusInternalServerError, "InternalError", false},
	} {
		assert.Equal(t, c.lasts, refuses(minio.ErrorResponse{StatusCode: c.status, Code: c.code}), c)
	}
	assert.False(t, refuses(io.ErrUnexpectedEOF))
}
