package upstream

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
)

// Model is no model. It speaks OpenAI's Responses API, and follows a script: it has the agent run each
// command in turn, and then gives the answer.
type Model struct {
	// Key is the bearer token that it demands.
	Key      string
	Commands []string
	Answer   string

	mu      sync.Mutex
	outputs []string
}

// Outputs returns what the agent has said that the commands printed.
func (m *Model) Outputs() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.outputs)
}

// item is an entry of a conversation.
type item struct {
	Type      string          `json:"type"`
	Role      string          `json:"role,omitempty"`
	Content   json.RawMessage `json:"content,omitempty"`
	Name      string          `json:"name,omitempty"`
	CallID    string          `json:"call_id,omitempty"`
	Arguments string          `json:"arguments,omitempty"`
	Output    json.RawMessage `json:"output,omitempty"`
}

// ServeHTTP finds its place in the script from the conversation, so a job may be run again.
func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct{ Input []item }
	switch {
	case r.Header.Get("Authorization") != "Bearer "+m.Key:
		http.Error(w, "wrong key", http.StatusUnauthorized)
		return
	case r.URL.Path != "/v1/responses":
		http.NotFound(w, r)
		return
	case json.NewDecoder(r.Body).Decode(&request) != nil:
		http.Error(w, "the body is not a request", http.StatusBadRequest)
		return
	}
	var outputs []string
	for _, said := range request.Input {
		if said.Type == "function_call_output" {
			outputs = append(outputs, string(said.Output))
		}
	}
	m.mu.Lock()
	m.outputs = outputs
	m.mu.Unlock()

	w.Header().Set("Content-Type", "text/event-stream")
	send := func(kind, fields string) {
		fmt.Fprintf(w, "event: %s\ndata: {\"type\": %[1]q, %s}\n\n", kind, fields)
		w.(http.Flusher).Flush()
	}
	response := fmt.Sprintf(`"response": {"id": "response-%d"}`, len(outputs))
	send("response.created", response)
	send("response.output_item.done", `"item": `+encode(m.next(len(outputs))))
	send("response.completed", response)
}

func (m *Model) next(turn int) item {
	if turn >= len(m.Commands) {
		content := `[{"type": "output_text", "text": ` + encode(m.Answer) + `}]`
		return item{Type: "message", Role: "assistant", Content: json.RawMessage(content)}
	}
	arguments := `{"cmd": ` + encode(m.Commands[turn]) + `, "yield_time_ms": 30000}`
	return item{Type: "function_call", Name: "exec_command", CallID: fmt.Sprint("call-", turn), Arguments: arguments}
}

func encode[T string | item](value T) string {
	text, _ := json.Marshal(value) // neither type can fail
	return string(text)
}
