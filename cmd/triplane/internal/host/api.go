package host

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/cmd/triplane/internal/local"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/services/intake"
)

// intake listens on the directory's socket, which only its owner can reach, and with a token on Listen.
// Further intakes on one directory have only the latter.
func (h *Host) intake(ctx context.Context, b *bus.Bus, files *stores.Set) (runner, error) {
	tokens, err := h.operatorTokens()
	if err != nil {
		return nil, err
	}
	api := intake.New(b, intake.Options{Config: h.Config, Stores: files, Owner: owner(), OperatorTokens: tokens, SharesSecrets: h.borrower != nil})
	handlers := map[net.Listener]http.Handler{}
	h.porch = &porch{api: api, opened: make(chan net.Listener, 1)}
	vacate := func() {}
	if h.Listen != "" {
		listener, url, err := h.listenTCP()
		if err != nil {
			return nil, err
		}
		if vacate, err = h.announce(listener.Addr().String(), datadir.APIURL, url); err != nil {
			return nil, err
		}
		handlers[listener], h.porch.url = api, browsable(url)
	}

	unlock, err := h.lock(ctx, datadir.API)
	switch {
	case err == nil:
		socket, err := h.Data.Listen()
		if err != nil {
			return nil, err
		}
		handlers[socket] = h.localRoutes(api.AsOperator())
	case !errors.Is(err, datadir.ErrHeld):
		return nil, err
	case h.Listen == "":
		return nil, h.taken("an intake")
	default:
		unlock = func() {}
	}
	return func(ctx context.Context) error {
		defer unlock()
		defer vacate()
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return api.Run(ctx) })
		group.Go(func() error { return h.serveHTTP(ctx, handlers) })
		group.Go(func() error { return h.servePorch(ctx) })
		return group.Wait()
	}, nil
}

func (h *Host) localRoutes(api http.Handler) http.Handler {
	info := local.Describe(h.Config)
	info.Background, info.Drivers = h.Background, h.stamp
	if h.noSandbox != nil {
		info.NoSandbox = h.noSandbox.Error()
	}
	mux := http.NewServeMux()
	mux.Handle("/", api)
	mux.HandleFunc("GET "+local.InfoPath, func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(info) // fails only if the caller has gone
	})
	mux.HandleFunc("POST "+local.YieldPath, func(w http.ResponseWriter, r *http.Request) {
		if h.idler == nil || !h.idler.yield(r.Context(), r.URL.Query().Get("now") == "true") {
			w.WriteHeader(http.StatusConflict)
		}
	})
	mux.HandleFunc("POST "+local.LoansPath, h.borrow)
	mux.HandleFunc("POST "+local.BackupPath, h.serveBackup)
	mux.HandleFunc("POST "+local.DashboardPath, h.showPorch)
	return mux
}

// borrow keeps a command's secrets for as long as the command stays.
func (h *Host) borrow(w http.ResponseWriter, r *http.Request) {
	var loans []local.Loan
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 16<<20)) // more than a command's environment can hold
	if err != nil || json.Unmarshal(body, &loans) != nil || h.borrower == nil {
		http.Error(w, "this server's executors are other processes: give them a credential in their config", http.StatusBadRequest)
		return
	}
	for _, loan := range loans {
		end, err := h.borrower.Lend(loan.Name, loan.Variable, loan.Host, loan.Secret)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		defer end()
	}
	if http.NewResponseController(w).Flush() == nil {
		<-r.Context().Done()
	}
}

// serveHTTP cuts every connection when ctx ends. Streams have no end to wait for, and clients resume. For the
// same reason nothing here bounds a whole request: intake bounds each read and write of one.
func (h *Host) serveHTTP(ctx context.Context, handlers map[net.Listener]http.Handler) error {
	group, ctx := errgroup.WithContext(ctx)
	for listener, handler := range handlers {
		server := &http.Server{
			Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
			ErrorLog: log.New(httpLog{h.Log}, "", 0),
		}
		context.AfterFunc(ctx, func() { server.Close() })
		group.Go(func() error { return server.Serve(listener) })
	}
	return group.Wait()
}

// httpLog takes what net/http has to say.
type httpLog struct{ log zerolog.Logger }

func (l httpLog) Write(line []byte) (int, error) {
	level := zerolog.WarnLevel
	if bytes.HasPrefix(line, []byte("http: TLS handshake error")) {
		level = zerolog.DebugLevel // each check by a load balancer is one
	}
	l.log.WithLevel(level).Msg(string(bytes.TrimSpace(line)))
	return len(line), nil
}
