package intake

import (
	"io"
	"net/http"
	"reflect"
	"slices"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/schemas"
)

// Route is one entry of the API. Who may call it, and the OpenAPI file, both follow from this.
type Route struct {
	Pattern string
	Need    Need
	// Light counts a request against the rate for reads, whatever it needs.
	Light   bool
	Summary string
	// Query describes each parameter, by name.
	Query map[string]Parameter
	// Headers and AnswerHeaders describe those that are special to the route.
	Headers, AnswerHeaders map[string]string
	// A route without an Answer answers 204. OtherAnswers are forms of it that a caller can ask for.
	Body, Answer Content
	OtherAnswers []Content
	// Empty says when a route that has an Answer answers 204 instead, if it ever does.
	Empty string
	serve handler
}

// Parameter is one of a query. If its type is a slice, it may be repeated.
type Parameter struct {
	Type        reflect.Type
	Description string
}

func takes[T any](description string) Parameter {
	return Parameter{Type: reflect.TypeFor[T](), Description: description}
}

// Need is what a route asks of its caller. The zero value lets nobody in.
type Need string

// What a route can need. Four are named after a role.
const (
	Anyone Need = "anyone"
	Read   Need = "read"
	Submit Need = "submit"
	Review Need = "review"
	// Admin is over the caller's own tenant, and Operator over the whole deployment.
	Admin    Need = "admin"
	Operator Need = "operator"
)

// Content is the form of a body. The zero value is no body.
type Content struct {
	Media string
	// Type is that of the document or, in a stream of JSON lines, of each line.
	Type reflect.Type
}

// JSON is one document.
func JSON[T any]() Content { return Content{Media: "application/json", Type: reflect.TypeFor[T]()} }

// Lines is a stream of documents.
func Lines[T any]() Content {
	return Content{Media: "application/x-ndjson", Type: reflect.TypeFor[T]()}
}

var (
	octets    = Content{Media: "application/octet-stream"}
	theStatus = JSON[events.Status]()
)

func describeAPI(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "application/json")
	_, err := io.WriteString(w, schemas.OpenAPI)
	return err
}

// Routes describes the API.
func Routes() []Route { return new(Service).routes() }

func (s *Service) routes() []Route {
	return slices.Concat(
		[]Route{{Pattern: "GET /v1/openapi.json", Need: Anyone, Summary: "Get this description of the API", Answer: Content{Media: "application/json"}, serve: describeAPI}},
		s.healthRoutes(), s.tokenRoutes(), s.sessionRoutes(), s.fleetRoutes(), s.deadLetterRoutes(),
		s.uploadRoutes(), s.contractRoutes(), s.submitRoutes(), s.requestRoutes(),
		s.listRoutes(), s.statusRoutes(), s.historyRoutes(), s.logRoutes(), s.pullingRoutes(), s.overviewRoutes(),
		s.evidenceRoutes(), s.summaryRoutes(), s.holdRoutes(), s.imageRoutes(), s.driveRoutes(), s.sandboxRoutes(),
		s.openRoutes(), s.commandRoutes(), s.inputRoutes(), s.fileRoutes(),
	)
}
