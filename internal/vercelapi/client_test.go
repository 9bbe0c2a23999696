package vercelapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// exchange is a request that must come next, by the start of its "METHOD path?query body", and its answer.
type exchange struct {
	want   string
	answer http.HandlerFunc
}

// script returns a client whose server takes exactly these requests, in order. The whole API is stood in for
// in e2e/vercel: this is for the orders of events that a fault there cannot fix.
func script(t *testing.T, exchanges ...exchange) *Client {
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got := fmt.Sprintf("%s %s %s", r.Method, strings.Replace(r.URL.RequestURI(), "/v2/sandboxes/sessions/vm", "S", 1), body)
		mu.Lock()
		defer mu.Unlock()
		if !assert.NotEmpty(t, exchanges, "one request too many: %s", got) {
			w.WriteHeader(http.StatusTeapot)
			return
		}
		next := exchanges[0]
		exchanges = exchanges[1:]
		start, part, _ := strings.Cut(next.want, "…")
		assert.True(t, strings.HasPrefix(got, start) && strings.Contains(got, part), "wanted %s, got %.300s", next.want, got)
		w.Header().Set("Connection", "close") // or net/http would itself send a dropped GET again
		next.answer(w, r)
	}))
	t.Cleanup(func() {
		server.Close()
		assert.Empty(t, exchanges, "requests that never came")
	})
	c := New(Account{BaseURL: server.URL, Token: Setting{"the-token", "here"}, Team: Setting{"team", "there"}, Project: Setting{"prj", "yonder"}})
	c.Pause = time.Millisecond
	return c
}

func says(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
}

func fails(status int, code string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if len(header) > 0 {
			w.Header().Set(header[0], header[1])
		}
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"error":{"code":%q,"message":"no, not the-token nor Bearer brokered"}}`, code)
	}
}

func drops(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func sends(kind, body string, cut bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", kind)
		fmt.Fprint(w, body)
		if _ = http.NewResponseController(w).Flush(); cut {
			drops(w, r)
		}
	}
}

func times(n int, e exchange) (all []exchange) {
	for range n {
		all = append(all, e)
	}
	return all
}

const (
	create = "POST /v3/sandboxes?"
	lookup = "GET /v2/sandboxes/box?projectId=prj&resume=false&teamId=team"
	ours   = `{"sandbox":{"name":"box","tags":{"k":"v"}},"session":{"id":"vm"}}`
)

func TestCreateSendsNoneOfVercelsDefaults(t *testing.T) {
	c := script(t,
		exchange{create + `teamId=team {"projectId":"prj","name":"box","persistent":false,"networkPolicy":{"mode":"deny-all"},"failoverRegions":[]}`, says(ours)},
		exchange{`POST /v2/sandboxes?…"runtime":"node24"`, says(ours)})
	_, err := c.Create(t.Context(), CreateRequest{Name: "box"})
	require.NoError(t, err)
	_, err = c.Create(t.Context(), CreateRequest{Name: "box", Runtime: "node24"})
	require.NoError(t, err)
}

func TestCreateLooksBeforeItSendsAgain(t *testing.T) {
	absent, taken := exchange{lookup, fails(404, "not_found")}, exchange{create, fails(400, "bad_request")}
	for name, c := range map[string]struct {
		script []exchange
		want   error
	}{
		"the answer is lost":        {script: []exchange{{create, drops}, {lookup, says(ours)}}},
		"the answer is cut":         {script: []exchange{{create, sends("application/json", ours[:9], true)}, {lookup, says(ours)}}},
		"the request is lost":       {script: []exchange{{create, fails(503, "")}, absent, {create, says(ours)}}},
		"the first request is late": {script: []exchange{{create, drops}, absent, taken, {lookup, says(ours)}}},
		"a 429 leaves no doubt":     {script: []exchange{{create, fails(429, "")}, {create, says(ours)}}},
		"it was there before":       {[]exchange{taken, {lookup, says(ours)}}, ErrNameTaken},
		"another's has the name":    {[]exchange{{create, drops}, {lookup, says(`{"sandbox":{"name":"box"}}`)}}, ErrNameTaken},
		"the request is wrong":      {[]exchange{taken, absent}, ErrInvalid},
	} {
		t.Run(name, func(t *testing.T) {
			made, err := script(t, c.script...).Create(t.Context(), CreateRequest{Name: "box", Tags: map[string]string{"k": "v"}})
			require.ErrorIs(t, err, c.want)
			assert.Equal(t, c.want == nil, made.Session.ID == "vm")
		})
	}
}

func TestTriesAreBounded(t *testing.T) {
	c := script(t, append([]exchange{{create, drops}}, times(mostTries, exchange{lookup, fails(502, "")})...)...)
	_, err := c.Create(t.Context(), CreateRequest{Name: "box"})
	assert.ErrorContains(t, err, "502: no, not [redacted] nor Bearer brokered (tried 8 times)")
}

func TestAVMIsGivenUpOnlyAfterALongOutage(t *testing.T) {
	const outage = 26 // at the usual Pause, these take over 90 seconds
	policy := exchange{"POST S/network-policy", fails(503, "")}
	c := script(t, slices.Concat(times(outage, policy), []exchange{{policy.want, says("{}")}}, times(outage+1, policy))...)
	c.Pause = time.Microsecond
	require.NoError(t, c.VM("vm").SetPolicy(t.Context(), Policy{}))
	assert.ErrorContains(t, c.VM("vm").SetPolicy(t.Context(), Policy{}), "tried 27 times")
}

func TestAListThatIsNotFoundSparesNoSandbox(t *testing.T) {
	c := script(t,
		exchange{"GET /v2/sandboxes/sessions?", fails(404, "not_found")}, exchange{"GET /v2/sandboxes/snapshots?", fails(404, "not_found")},
		exchange{"DELETE /v2/sandboxes/box?", says("{}")})
	assert.NoError(t, c.Purge(t.Context(), Sandbox{Name: "box"}))
}

func TestRetryAfterIsWaitedOutUnlessItIsTooLong(t *testing.T) {
	t.Parallel()
	c := script(t, exchange{lookup, fails(429, "", "Retry-After", "1")}, exchange{lookup, says(ours)}, exchange{lookup, fails(429, "", "Retry-After", "3600")})
	began := time.Now()
	_, err := c.Get(t.Context(), "box")
	require.NoError(t, err)
	assert.GreaterOrEqual(t, time.Since(began), time.Second)
	_, err = c.Get(t.Context(), "box")
	assert.ErrorContains(t, err, "a wait of 1h0m0s")
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	c := script(t, exchange{lookup, func(w http.ResponseWriter, r *http.Request) {
		fails(429, "", "Retry-After", "80")(w, r)
		time.AfterFunc(20*time.Millisecond, cancel)
	}})
	_, err := c.Get(ctx, "box")
	assert.ErrorIs(t, err, context.Canceled)
}

func TestErrorsHaveKindsAndNoSecrets(t *testing.T) {
	policy := Policy{Domains: map[string][]Rule{"a.test": {{Transform: []Transform{{Headers: map[string]string{"Authorization": "Bearer brokered"}}}}}}}
	for _, c := range []struct {
		status int
		code   string
		want   error
	}{
		{400, "bad_request", ErrInvalid}, {400, "sandbox_timeout_invalid", ErrPlan}, {402, "", ErrPlan}, {401, "", ErrRefused}, {403, "forbidden", ErrRefused},
		{404, "not_found", ErrNotFound}, {410, "sandbox_stopped", ErrStopped}, {422, "sandbox_snapshotting", ErrStopped}, {410, "snapshot_not_found", ErrNoSnapshot},
	} {
		err := script(t, exchange{"POST S/network-policy", fails(c.status, c.code)}).VM("vm").SetPolicy(t.Context(), policy)
		require.ErrorIs(t, err, c.want)
		assert.NotRegexp(t, "the-token|brokered", err.Error())
		assert.Equal(t, errors.Is(err, ErrRefused), strings.Contains(err.Error(), "the token from here, the team team from there, and the project prj from yonder"))
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	_, err := script(t, exchange{lookup, fails(307, "", "Location", "/elsewhere")}).Get(t.Context(), "box")
	assert.ErrorContains(t, err, "307")
}

func TestARefusedTokenIsReadAgain(t *testing.T) {
	renewed := exchange{lookup, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer newer", r.Header.Get("Authorization"))
		says(ours)(w, r)
	}}
	c := script(t, exchange{lookup, fails(403, "")}, renewed, renewed, exchange{lookup, fails(403, "")})
	c.account.Renew = func() string { return "newer" }
	for _, want := range []error{nil, nil, ErrRefused} {
		_, err := c.Get(t.Context(), "box")
		require.ErrorIs(t, err, want)
	}
}

func TestListsAreReadToTheirEnd(t *testing.T) {
	page := func(name, next string) http.HandlerFunc {
		return says(fmt.Sprintf(`{"sandboxes":[{"name":%q}],"pagination":{"next":%s}}`, name, next))
	}
	c := script(t,
		exchange{"GET /v2/sandboxes?limit=50&namePrefix=t-&project=prj&sortBy=name", page("a", `"2"`)}, exchange{"GET /v2/sandboxes?cursor=2&", page("b", "null")},
		exchange{"GET /v2/sandboxes?", page("a", `"2"`)}, exchange{"GET /v2/sandboxes?cursor=2&", page("a", `"2"`)})
	all, err := c.Sandboxes(t.Context(), Filter{NamePrefix: "t-"})
	require.NoError(t, err)
	assert.Equal(t, []Sandbox{{Name: "a"}, {Name: "b"}}, all)
	_, err = c.Sandboxes(t.Context(), Filter{})
	assert.ErrorContains(t, err, "circle")
}

func TestAListWithNoEndIsRefused(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n, _ := strconv.Atoi(r.FormValue("cursor"))
		fmt.Fprintf(w, `{"pagination":{"next":"%d"}}`, n+1)
	}))
	defer server.Close()
	_, err := New(Account{BaseURL: server.URL}).Sandboxes(t.Context(), Filter{})
	assert.ErrorContains(t, err, "more than 2000 pages")
}

func TestAnExtensionIsAddedOnce(t *testing.T) {
	c := script(t,
		exchange{"GET S?", says(`{"session":{"timeout":60000}}`)}, exchange{`POST S/extend-timeout…{"duration":30000}`, drops},
		exchange{"GET S?", says(`{"session":{"timeout":90000}}`)})
	session, err := c.VM("vm").ExtendTo(t.Context(), 90*time.Second)
	require.NoError(t, err)
	assert.Equal(t, 90*time.Second, session.Timeout.Duration())
}

func TestACutFileGoesOnWhereItEnded(t *testing.T) {
	const kind = "application/octet-stream"
	c := script(t, exchange{"POST S/fs/read", sends(kind, "\x00\xff", true)}, exchange{"POST S/fs/read", sends("text/html", "a proxy's page", false)},
		exchange{"POST S/fs/read", sends(kind, "\x00\xffrest", false)})
	var got strings.Builder
	require.NoError(t, c.VM("vm").ReadFile(t.Context(), &got, "/f"))
	assert.Equal(t, "\x00\xffrest", got.String())
}
