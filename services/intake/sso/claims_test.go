package sso

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
)

// A claim is read alike as a value or a list of one, at the top or within an object, and as a session has stored it.
func FuzzClaims(f *testing.F) {
	f.Add("roles", []byte(`["admin", 7, true, null, {"a": "b"}, ["c"]]`))
	f.Add("https://corp.test/tenant", []byte(`"pay\u006dents"`))
	f.Add("", []byte(`1e3`))
	f.Fuzz(func(t *testing.T, name string, value []byte) {
		if !json.Valid(value) || !utf8.ValidString(name) || len(value) > 5000 {
			return
		}
		reread := func(c claims) (read claims) {
			text, err := json.Marshal(c)
			require.NoError(t, err)
			require.NoError(t, json.Unmarshal(text, &read))
			return read
		}
		value = bytes.TrimSpace(value)
		flat := claims{name: value}
		want := flat.values(name)
		require.NotContains(t, want, "")
		require.Equal(t, want, reread(flat).values(name))
		inner, err := json.Marshal(flat)
		require.NoError(t, err)
		require.Equal(t, want, claims{"realm": inner}.values("realm."+name))
		if value[0] != '[' {
			require.Equal(t, want, claims{name: []byte("[" + string(value) + "]")}.values(name))
		}
		var word string
		if json.Unmarshal(value, &word) == nil && word != "" {
			require.Equal(t, []string{word}, want)
		}
	})
}

func TestAnIssuersAnswerIsBounded(t *testing.T) {
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`{"issuer": "` + strings.Repeat("a", maxAnswer) + `"}`))
	}))
	defer issuer.Close()
	_, err := (&keyring{url: issuer.URL, log: zerolog.Nop()}).fetch()
	require.ErrorContains(t, err, "too large")
}
