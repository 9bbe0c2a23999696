package ssotest

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
)

// grant is a code that was given out.
type grant struct {
	request url.Values
	claims  Claims
}

// Admit says who signs in from now on, with no page or password. With nil, nobody may.
func (i *Issuer) Admit(claims Claims) { i.admitted.Store(&claims) }

// Code is what somebody with these claims would be sent back with, after an authorization request.
func (i *Issuer) Code(request url.Values, claims Claims) string {
	code := rand.Text()
	i.grants.Store(code, grant{request, claims})
	return code
}

func (i *Issuer) authorize(w http.ResponseWriter, r *http.Request) {
	request := r.URL.Query()
	answer := url.Values{"state": {request.Get("state")}, "iss": {i.URL}}
	switch who := i.admitted.Load(); {
	case request.Get("response_type") != "code" || request.Get("code_challenge_method") != "S256":
		answer.Set("error", "invalid_request")
	case who == nil || *who == nil:
		answer.Set("error", "access_denied")
	default:
		answer.Set("code", i.Code(request, *who))
	}
	http.Redirect(w, r, request.Get("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
}

// redeem takes a code once, from the client and with the verifier that it was given for.
func (i *Issuer) redeem(w http.ResponseWriter, r *http.Request) {
	stored, known := i.grants.LoadAndDelete(r.PostFormValue("code"))
	g, _ := stored.(grant)
	client, secret, _ := r.BasicAuth()
	client = cmp.Or(client, r.PostFormValue("client_id"))
	challenge := sha256.Sum256([]byte(r.PostFormValue("code_verifier")))

	answer := map[string]string{}
	switch {
	case secret != i.ClientSecret:
		w.WriteHeader(http.StatusUnauthorized)
		answer["error"] = "invalid_client"
	case !known, client != g.request.Get("client_id"), r.PostFormValue("redirect_uri") != g.request.Get("redirect_uri"),
		base64.RawURLEncoding.EncodeToString(challenge[:]) != g.request.Get("code_challenge"):
		w.WriteHeader(http.StatusBadRequest)
		answer["error"] = "invalid_grant"
	default:
		claims := Claims{"aud": client, "nonce": g.request.Get("nonce")}
		maps.Copy(claims, g.claims)
		answer = map[string]string{"token_type": "Bearer", "access_token": rand.Text(), "id_token": i.Token(claims)}
	}
	_ = json.NewEncoder(w).Encode(answer)
}
