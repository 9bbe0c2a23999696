package vercelapi

import (
	"cmp"
	"fmt"
)

// DefaultBaseURL is Vercel's own.
const DefaultBaseURL = "https://api.vercel.com"

// Account is where a client's calls go, and in whose name.
type Account struct {
	// BaseURL is DefaultBaseURL if empty.
	BaseURL              string
	Token, Team, Project Setting
}

// Setting is a value, and where it was found.
type Setting struct{ Value, From string }

func (a Account) token() string { return a.Token.Value }

// String never holds the token.
func (a Account) String() string {
	return fmt.Sprintf("the token from %s, the team %s from %s, and the project %s from %s", a.Token.From, a.Team.Value, a.Team.From, a.Project.Value, a.Project.From)
}

func (a Account) advice() string {
	return fmt.Sprintf("Triplane used %s. Check at vercel.com/account/tokens that the token has not expired and covers that team, "+
		"and that the project is the team's: GET %s/v2/user with the token should name you. `triplane doctor` tries it again", a, cmp.Or(a.BaseURL, DefaultBaseURL))
}
