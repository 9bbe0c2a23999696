//go:build linux

package standin

import (
	"cmp"
	"net/http"
	"slices"
)

func (c *call) authorize() error {
	team := cmp.Or(c.r.PathValue("team"), c.Query.Get("teamId"), c.Query.Get("slug"))
	switch bearer := c.Header.Get("Authorization"); {
	case bearer == "":
		return refuse(http.StatusUnauthorized, "forbidden", "The request is missing an authentication token")
	case bearer != "Bearer "+Token:
		r := forbidden()
		r.InvalidToken = true
		return r
	case c.Op != OpUser && team != Team && team != TeamSlug:
		return forbidden()
	}
	return nil
}

func forbidden() *refusal { return refuse(http.StatusForbidden, "forbidden", "Not authorized") }

// checkProject judges the value of a parameter, whose name differs from call to call.
func checkProject(parameter, value string) error {
	if value == "" {
		return badRequest("Invalid request: missing required property `%s`", parameter)
	}
	if !slices.Contains([]string{Project, OtherProject}, value) {
		return notFound("project", value)
	}
	return nil
}

// key returns the project, and the name in a part of the path.
func (c *call) key(part string) (key, error) {
	project := c.Query.Get("projectId")
	return key{project, c.r.PathValue(part)}, checkProject("projectId", project)
}

func (s *Server) user(c *call) (*reply, error) {
	var out struct {
		User struct {
			ID            string `json:"id"`
			Username      string `json:"username"`
			DefaultTeamID string `json:"defaultTeamId"`
		} `json:"user"`
	}
	out.User.ID, out.User.Username, out.User.DefaultTeamID = "user_standin", "standin", Team
	c.json(http.StatusOK, out)
	return nil, nil
}

func (s *Server) team(c *call) (*reply, error) {
	type billing struct {
		Plan string `json:"plan"`
	}
	c.json(http.StatusOK, struct {
		ID      string  `json:"id"`
		Slug    string  `json:"slug"`
		Billing billing `json:"billing"`
	}{Team, TeamSlug, billing{s.options.Plan.Name}})
	return nil, nil
}

func (s *Server) project(c *call) (*reply, error) {
	id := c.r.PathValue("project")
	if err := checkProject("idOrName", id); err != nil {
		return nil, err
	}
	c.json(http.StatusOK, struct {
		ID        string `json:"id"`
		AccountID string `json:"accountId"`
	}{id, Team})
	return nil, nil
}
