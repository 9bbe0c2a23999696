package vercelapi

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// DefaultBaseURL is Vercel's own.
const DefaultBaseURL = "https://api.vercel.com"

// Account is where a client's calls go, and in whose name.
type Account struct {
	// BaseURL is DefaultBaseURL if empty.
	BaseURL              string
	Token, Team, Project Setting
	// Renew, if set, reads the token again after it was refused, since a file's may have been replaced.
	Renew func() string `json:"-"`
}

// Setting is a value, and where it was found.
type Setting struct{ Value, From string }

// Variables are all that Complete reads from the environment, but for where a user's files are.
var Variables = []string{"VERCEL_TOKEN", "VERCEL_AUTH_TOKEN", "VERCEL_TEAM_ID", "VERCEL_SCOPE", "VERCEL_PROJECT_ID", "VERCEL_AUTH_CONFIG_DIR"}

// Complete fills in what the account lacks: from the environment, then from the claims of an OIDC token, and
// then from the Vercel CLI's login and the project that it has linked to the folder.
func (a Account) Complete(getenv func(string) string, folder string) (Account, error) {
	variable := func(name string) Setting { return Setting{strings.TrimSpace(getenv(name)), "the variable " + name} }
	login, linked := loginFolder(getenv), filepath.Join(folder, ".vercel", "project.json")
	if a.Token = first(a.Token, variable("VERCEL_TOKEN"), variable("VERCEL_AUTH_TOKEN")); a.Token.Value == "" && login != "" {
		path := filepath.Join(login, "auth.json")
		a.Renew = func() string { return readCLI(path).Token }
		a.Token = Setting{a.Renew(), "the Vercel CLI's login in " + path + " (`vercel login` renews it)"}
	}
	claims, link := claimsOf(a.Token.Value), readCLI(linked)
	a.Team = first(a.Team, variable("VERCEL_TEAM_ID"), variable("VERCEL_SCOPE"), Setting{claims.Owner, "the token"}, Setting{link.OrgID, linked})
	if path := filepath.Join(login, "config.json"); login != "" {
		a.Team = first(a.Team, Setting{readCLI(path).CurrentTeam, path})
	}
	a.Project = first(a.Project, variable("VERCEL_PROJECT_ID"), Setting{claims.Project, "the token"}, Setting{link.ProjectID, linked})

	switch {
	case a.Token.Value == "":
		return a, errors.New("there is no Vercel token: name one as the pool's vercel.credential, set VERCEL_TOKEN, or run `vercel login`")
	case strings.ContainsFunc(a.Token.Value, func(r rune) bool { return r <= ' ' || r > '~' }):
		return a, fmt.Errorf("the Vercel token from %s holds a space or a character that no token has", a.Token.From)
	case a.Team.Value == "":
		return a, errors.New("there is no Vercel team: set the pool's vercel.team, or VERCEL_TEAM_ID")
	case a.Project.Value == "":
		return a, errors.New("there is no Vercel project: set the pool's vercel.project or VERCEL_PROJECT_ID, or run `vercel link` beside the config")
	}
	return a, nil
}

func first(settings ...Setting) Setting {
	for _, s := range settings {
		if s.Value != "" {
			return s
		}
	}
	return Setting{}
}

// loginFolder returns the first of the places where the CLI has kept a login, on Linux and macOS, that has one.
func loginFolder(getenv func(string) string) string {
	const app = "com.vercel.cli"
	if dir := getenv("VERCEL_AUTH_CONFIG_DIR"); dir != "" {
		return dir
	}
	home := getenv("HOME")
	for _, place := range [][2]string{
		{getenv("XDG_DATA_HOME"), app}, {home, ".local/share/" + app}, {home, "Library/Application Support/" + app}, {home, ".vercel"}, {home, ".now"},
	} {
		if dir := filepath.Join(place[0], place[1]); place[0] != "" && readCLI(filepath.Join(dir, "auth.json")).Token != "" {
			return dir
		}
	}
	return ""
}

// cliFile has the fields of the CLI's three files.
type cliFile struct {
	Token       string `json:"token"`
	CurrentTeam string `json:"currentTeam"`
	OrgID       string `json:"orgId"`
	ProjectID   string `json:"projectId"`
}

// readCLI takes a file that is missing or damaged for an empty one, as the CLI does.
func readCLI(path string) (file cliFile) {
	if data, err := os.ReadFile(path); err == nil {
		_ = json.Unmarshal(data, &file)
	}
	return file
}

type claims struct {
	Owner   string `json:"owner_id"`
	Project string `json:"project_id"`
}

// claimsOf checks no signature: Vercel does, and refuses a token that is not for the team.
func claimsOf(token string) (c claims) {
	if parts := strings.Split(token, "."); len(parts) == 3 {
		text, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(text, &c)
	}
	return c
}

// String never holds the token.
func (a Account) String() string {
	return fmt.Sprintf("the token from %s, the team %s from %s, and the project %s from %s", a.Token.From, a.Team.Value, a.Team.From, a.Project.Value, a.Project.From)
}

func (a Account) advice() string {
	return fmt.Sprintf("Triplane used %s. Check at vercel.com/account/tokens that the token has not expired and covers that team, "+
		"and that the project is the team's: GET %s/v2/user with the token should name you. `triplane doctor` tries it again", a, cmp.Or(a.BaseURL, DefaultBaseURL))
}
