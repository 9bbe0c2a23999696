package events

import "time"

// SignIn asks for a session, with exactly one of these.
type SignIn struct {
	// Token is one that the API accepts. The session ends no later than it does.
	Token string `json:"token,omitempty"`
	// Link is the code of a SignInLink.
	Link string `json:"link,omitempty"`
	// OIDC is what an issuer sent a browser back with.
	OIDC *Authorization `json:"oidc,omitempty"`
}

// Authorization ends OpenID Connect's code flow.
type Authorization struct {
	// Issuer is the Name of one.
	Issuer string `json:"issuer"`
	Code   string `json:"code"`
	// Verifier is that of PKCE. Its S256 challenge must have been the request's nonce too.
	Verifier    string `json:"verifier"`
	RedirectURI string `json:"redirect_uri"`
}

// Issuer is an OpenID Connect provider at which people can sign in.
type Issuer struct {
	Name string `json:"name"`
	// URL is its iss.
	URL string `json:"url"`
	// AuthorizationEndpoint is absent while the issuer does not answer.
	AuthorizationEndpoint string   `json:"authorization_endpoint,omitempty"`
	ClientID              string   `json:"client_id"`
	Scopes                []string `json:"scopes"`
}

// Session stands for a caller for some hours, so that a browser need not keep their token.
type Session struct {
	// Secret is presented as a token is.
	Secret    string    `json:"secret"`
	ExpiresAt time.Time `json:"expires_at"`
}

// SignInLink signs a browser in to the dashboard as the caller who asked for it, once.
type SignInLink struct {
	// Path goes after the server's URL. It has Code in its fragment, which a browser sends to no server.
	Path      string    `json:"path"`
	Code      string    `json:"code"`
	ExpiresAt time.Time `json:"expires_at"`
}
