package vercelapi

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
)

func write(t *testing.T, path, content string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}

func TestEachSourceGivesWayToTheOneBefore(t *testing.T) {
	home, folder := t.TempDir(), t.TempDir()
	env := map[string]string{"HOME": home}
	var given Account
	complete := func() (Account, error) { return given.Complete(func(name string) string { return env[name] }, folder) }
	lacks := func(want string) {
		t.Helper()
		_, err := complete()
		require.ErrorContains(t, err, want)
	}
	finds := func(want ...string) Account {
		t.Helper()
		a, err := complete()
		require.NoError(t, err)
		require.Equal(t, want, []string{a.Token.Value, a.Team.Value, a.Project.Value})
		return a
	}

	lacks("no Vercel token")
	login := filepath.Join(home, "Library/Application Support/com.vercel.cli")
	write(t, login+"/auth.json", `{"token":"logged-in"}`)
	lacks("no Vercel team")
	write(t, login+"/config.json", `{"currentTeam":"current"}`)
	lacks("no Vercel project")
	write(t, folder+"/.vercel/project.json", `{"projectId":"linked"}`)
	finds("logged-in", "current", "linked")
	write(t, folder+"/.vercel/project.json", `{"projectId":"linked","orgId":"org"}`)
	a := finds("logged-in", "org", "linked")
	assert.Contains(t, a.String(), "the Vercel CLI's login in "+login)
	assert.NotContains(t, a.String(), "logged-in")
	write(t, login+"/auth.json", `{"token":"refreshed"}`)
	assert.Equal(t, "refreshed", a.Renew())

	jwt := "h." + base64.RawURLEncoding.EncodeToString([]byte(`{"owner_id":"owner","project_id":"claimed"}`)) + ".s"
	env["VERCEL_AUTH_TOKEN"] = jwt
	finds(jwt, "owner", "claimed")
	env["VERCEL_SCOPE"], env["VERCEL_PROJECT_ID"] = "scope", "prj"
	finds(jwt, "scope", "prj")
	env["VERCEL_TOKEN"], env["VERCEL_TEAM_ID"] = "token\n", "team"
	assert.Equal(t, "the variable VERCEL_TOKEN", finds("token", "team", "prj").Token.From)
	given = Account{Token: Setting{Value: "a"}, Team: Setting{Value: "b"}, Project: Setting{Value: "c"}}
	finds("a", "b", "c")
	given.Token.Value = "Bearer a"
	lacks("holds a space")
}

func TestOnlyAnOwnersOwnSandboxIsItsOwn(t *testing.T) {
	owner := Owner{Job: events.Ref{Tenant: "acme", ID: events.NewID()}, Executor: "host-1", Epoch: 2}
	other := owner
	other.Executor = "host-2"
	box := owner.Job.ID + "-7"
	got, tagged := Sandbox{Name: owner.Name(box), Tags: owner.Tags()}.Owner()
	assert.True(t, tagged)
	assert.Equal(t, owner, got)
	assert.LessOrEqual(t, len(owner.Tags()), MostTags)
	for _, s := range []Sandbox{{Name: owner.Name(box)}, {Name: "a-fork", Tags: owner.Tags()}, {Name: other.Name(box), Tags: owner.Tags()}} {
		_, tagged := s.Owner()
		assert.False(t, tagged, s.Name)
	}
}
