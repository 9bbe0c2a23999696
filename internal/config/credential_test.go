package config_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/internal/config"
)

func TestACredentialSaysHowItsSecretIsSent(t *testing.T) {
	for want, credential := range map[string]config.Credential{
		"Authorization: Bearer open sesame":         {},
		"X-Key: v1 open sesame":                     {Header: "X-Key:  v1 {secret}"},
		"Authorization: Basic Y2k6b3BlbiBzZXNhbWU=": {BasicUser: "ci"},
	} {
		name, value := credential.Send("open sesame")
		assert.Equal(t, want, name+": "+value)
	}
}
