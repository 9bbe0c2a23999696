//go:build linux

package standin

import (
	"net/http"
	"strings"
)

// Op is a kind of request.
type Op string

// The operations.
const (
	OpUser           Op = "get user"
	OpTeam           Op = "get team"
	OpProject        Op = "get project"
	OpCreate         Op = "create"
	OpGet            Op = "get"
	OpFork           Op = "fork"
	OpUpdate         Op = "update"
	OpDelete         Op = "delete"
	OpList           Op = "list"
	OpListSessions   Op = "list sessions"
	OpGetSession     Op = "get session"
	OpRun            Op = "run"
	OpListCommands   Op = "list commands"
	OpGetCommand     Op = "get command"
	OpLogs           Op = "logs"
	OpKill           Op = "kill"
	OpStdin          Op = "stdin"
	OpWrite          Op = "write"
	OpRead           Op = "read"
	OpMkdir          Op = "mkdir"
	OpPolicy         Op = "set policy"
	OpExtend         Op = "extend"
	OpStop           Op = "stop"
	OpSnapshot       Op = "snapshot"
	OpListSnapshots  Op = "list snapshots"
	OpSnapshotTree   Op = "snapshot tree"
	OpGetSnapshot    Op = "get snapshot"
	OpDeleteSnapshot Op = "delete snapshot"
	OpCreateDrive    Op = "create drive"
	OpGetDrive       Op = "get drive"
	OpForkDrive      Op = "fork drive"
	OpDeleteDrive    Op = "delete drive"
	OpListDrives     Op = "list drives"
)

// handler answers a call. It returns no reply if it has written the answer itself.
type handler func(*call) (*reply, error)

func (s *Server) routes() http.Handler {
	// These are apart because /v2/sandboxes/{name}/fork and /v2/sandboxes/sessions/{id} would clash in one.
	fixed, named := http.NewServeMux(), http.NewServeMux()
	const vm = "/v2/sandboxes/sessions/{session}"
	for _, route := range []struct {
		pattern string
		op      Op
		handle  handler
	}{
		{"GET /v2/user", OpUser, s.user},
		{"GET /v2/teams/{team}", OpTeam, s.team},
		{"GET /v9/projects/{project}", OpProject, s.project},

		{"POST /v3/sandboxes", OpCreate, s.create},
		{"POST /v2/sandboxes", OpCreate, s.create},
		{"GET /v2/sandboxes", OpList, s.locked(s.list)},
		{"GET /v2/sandboxes/{name}", OpGet, s.withSandbox(s.get)},
		{"POST /v2/sandboxes/{name}/fork", OpFork, s.withSandbox(s.fork)},
		{"PATCH /v2/sandboxes/{name}", OpUpdate, s.withSandbox(s.update)},
		{"DELETE /v2/sandboxes/{name}", OpDelete, s.withSandbox(s.delete)},

		{"GET /v2/sandboxes/sessions", OpListSessions, s.locked(s.listSessions)},
		{"GET " + vm, OpGetSession, s.withSession(s.getSession)},
		{"POST " + vm + "/network-policy", OpPolicy, s.withSession(s.setPolicy)},
		{"POST " + vm + "/extend-timeout", OpExtend, s.withSession(s.extend)},
		{"POST " + vm + "/stop", OpStop, s.withSession(s.stopSession)},
		{"POST " + vm + "/snapshot", OpSnapshot, s.withSession(s.snapshotSession)},

		{"POST " + vm + "/cmd", OpRun, inVM(s.run)},
		{"GET " + vm + "/cmd", OpListCommands, inVM(listCommands)},
		{"GET " + vm + "/cmd/{command}", OpGetCommand, withCommand(getCommand)},
		{"GET " + vm + "/cmd/{command}/logs", OpLogs, withCommand(logs)},
		{"POST " + vm + "/cmd/{command}/kill", OpKill, withCommand(kill)},
		{"POST " + vm + "/cmd/{command}/stdin", OpStdin, withCommand(stdin)},
		{"POST " + vm + "/fs/write", OpWrite, inVM(writeFiles)},
		{"POST " + vm + "/fs/read", OpRead, inVM(readFile)},
		{"POST " + vm + "/fs/mkdir", OpMkdir, inVM(makeFolder)},

		{"GET /v2/sandboxes/snapshots", OpListSnapshots, s.locked(s.listSnapshots)},
		{"GET /v2/sandboxes/snapshots/tree", OpSnapshotTree, s.snapshotTree},
		{"GET /v2/sandboxes/snapshots/{id}", OpGetSnapshot, s.locked(s.getSnapshot)},
		{"DELETE /v2/sandboxes/snapshots/{id}", OpDeleteSnapshot, s.locked(s.deleteSnapshot)},

		{"GET /v1/drives", OpListDrives, s.locked(s.listDrives)},
		{"POST /v1/drives/{drive}", OpCreateDrive, s.locked(s.createDrive)},
		{"GET /v1/drives/{drive}", OpGetDrive, s.locked(s.getDrive)},
		{"POST /v1/drives/{drive}/fork", OpForkDrive, s.locked(s.forkDrive)},
		{"DELETE /v1/drives/{id}", OpDeleteDrive, s.locked(s.deleteDrive)},
	} {
		mux := fixed
		if strings.Contains(route.pattern, "{name}") {
			mux = named
		}
		mux.Handle(route.pattern, s.serve(route.op, route.handle))
	}
	fixed.Handle("/", named)
	named.Handle("/", s.serve("", func(c *call) (*reply, error) { return nil, notFound("endpoint", c.Method+" "+c.Path) }))

	top := http.NewServeMux()
	top.Handle("/", fixed)
	top.Handle("/api/", http.StripPrefix("/api", fixed))
	return top
}

// locked is for a handler that works on the records.
func (s *Server) locked(handle handler) handler {
	return func(c *call) (*reply, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		return handle(c)
	}
}

func (s *Server) withSandbox(handle func(*call, *sandbox) (*reply, error)) handler {
	return s.locked(func(c *call) (*reply, error) {
		name, err := c.key("name")
		if err != nil {
			return nil, err
		}
		if box := s.sandboxes[name]; box != nil {
			return handle(c, box)
		}
		return nil, notFound("sandbox", name.name)
	})
}

func (s *Server) withSession(handle func(*call, *session) (*reply, error)) handler {
	return s.locked(func(c *call) (*reply, error) {
		id := c.r.PathValue("session")
		if vm := s.sessions[id]; vm != nil {
			return handle(c, vm)
		}
		return nil, notFound("session", id)
	})
}

// inVM is for a handler that may take long, and so does without the records.
func inVM(handle func(*call, *guest) (*reply, error)) handler {
	return func(c *call) (*reply, error) {
		switch {
		case c.vm == nil:
			return nil, notFound("session", c.r.PathValue("session"))
		case c.vm.halted():
			return nil, errStopped
		}
		return handle(c, c.vm.guest)
	}
}

func withCommand(handle func(*call, *command) (*reply, error)) handler {
	return inVM(func(c *call, g *guest) (*reply, error) {
		id := c.r.PathValue("command")
		for _, cmd := range g.commands() {
			if cmd.id == id {
				return handle(c, cmd)
			}
		}
		return nil, notFound("command", id)
	})
}
