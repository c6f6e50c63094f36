package agent

import (
	"context"
	"errors"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"path/filepath"
	"time"

	"kiln/agent/chassis"
	"kiln/agent/local"
	"kiln/agent/objects"
	"kiln/cni"
	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/quota"
)

// The agent's socket in the run directory, and its routes besides cni.Route.
const (
	Socket       = local.Socket
	ObjectsRoute = "/v1/objects/"
	// TopicRoute is followed by a chassis.Topic.
	TopicRoute     = "/v1/"
	EndpointsRoute = "/v1/endpoints"
	ZonesRoute     = "/v1/zones"
	// RosterRoute gives a Roster, for which WholeRosterRoute asks every zone.
	RosterRoute, WholeRosterRoute = "/v1/roster", "/v1/roster/all"
	// ObjectsDiagnosisRoute covers the objects, and the zones that are among them.
	ObjectsDiagnosisRoute = "/v1/diagnosis/objects"
	ReloadRoute           = "/v1/reload"
	AcceptRoute           = "/v1/accept"
	CaptureRoute          = "/v1/capture"
)

// Listing is the objects of one kind, whole and as the rows of a table.
type Listing struct {
	Keys  []objects.Key     `json:"keys"`
	Items []json.RawMessage `json:"items"`
	Rows  [][]string        `json:"rows"`
}

// List returns the objects of a kind in a store.
func List(store objects.Store, kind objects.Kind) (listing Listing, err error) {
	view := store.View()
	if view.Objects == nil {
		return listing, fmt.Errorf("the object store is out of reach: %s", view.Reason)
	}
	if gap := view.Objects.Gaps()[kind]; gap.Extent == objects.Unknown {
		return listing, fmt.Errorf("the %s cannot be listed: %s", kind.Resource().Plural, gap.Cause)
	}
	for _, object := range view.Objects.List(kind) {
		item, err := object.MarshalJSON()
		if err != nil {
			return listing, err
		}
		listing.Keys = append(listing.Keys, object.Key())
		listing.Items = append(listing.Items, item)
		listing.Rows = append(listing.Rows, objects.Cells(object))
	}
	return listing, nil
}

type listeners struct{ admin, public net.Listener }

func (a *agent) listen() (l listeners, err error) {
	if l.admin, err = (jsonrpc.Endpoint{Path: filepath.Join(a.RunDir, Socket)}).Listen(); err != nil || a.HTTPAddr == "" {
		return l, err
	}
	if l.public, err = net.Listen("tcp", a.HTTPAddr); err != nil {
		l.close()
		return l, fmt.Errorf("http-addr: %w", err)
	}
	return l, nil
}

func (l listeners) close() {
	l.admin.Close()
	if l.public != nil {
		l.public.Close()
	}
}

func (a *agent) serve(l listeners) []task {
	admin := a.probes()
	answer := func(pattern string, handle func(context.Context) (any, error)) {
		admin.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if value, err := handle(r.Context()); err != nil {
				http.Error(w, err.Error(), http.StatusConflict)
			} else {
				_ = json.NewEncoder(w).Encode(value)
			}
		})
	}
	for _, topic := range []chassis.Topic{chassis.TopicStatus, chassis.TopicDiagnosis, chassis.TopicFlows} {
		answer("GET "+TopicRoute+string(topic), func(ctx context.Context) (any, error) { return a.answer(ctx, topic) })
	}
	answer("GET "+EndpointsRoute, func(context.Context) (any, error) { return a.endpoints(), nil })
	answer("GET "+ZonesRoute, func(ctx context.Context) (any, error) { return a.auditZones(ctx) })
	answer("GET "+RosterRoute, func(ctx context.Context) (any, error) { return a.roster(ctx, false), nil })
	answer("GET "+WholeRosterRoute, func(ctx context.Context) (any, error) { return a.roster(ctx, true), nil })
	answer("GET "+ObjectsDiagnosisRoute, func(ctx context.Context) (any, error) { return a.diagnoseObjects(ctx), nil })
	answer("POST "+ReloadRoute, func(context.Context) (any, error) { return a.reload() })
	admin.HandleFunc("POST "+ObserveRoute, a.serveObserve)
	admin.HandleFunc("GET "+ObjectsRoute+"{kind}", a.serveObjects)
	admin.HandleFunc("GET "+NetworkRoute, a.serveNetwork)
	admin.HandleFunc("GET /debug/pprof/", pprof.Index)
	admin.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	if a.node == nil {
		admin.HandleFunc("POST "+cni.Route, func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, errNoNode.Error(), http.StatusServiceUnavailable)
		})
	} else {
		admin.Handle("POST "+cni.Route, a.node.attacher)
		admin.HandleFunc("GET "+CaptureRoute, a.serveCapture)
		answer("POST "+AcceptRoute, func(ctx context.Context) (any, error) { return nil, a.node.inspector.Accept(ctx) })
	}
	if a.db != nil {
		a.db.Route(admin)
	}
	if a.office != nil {
		a.office.Route(admin)
	}
	tasks := []task{a.serveHTTP(admin, func(s *http.Server) error { return cni.Serve(s, l.admin) })}
	if l.public != nil {
		tasks = append(tasks, a.serveHTTP(a.probes(), func(s *http.Server) error { return s.Serve(quota.Public().Listener(l.public)) }))
	}
	return tasks
}

// serveHTTP cancels running requests when it stops, and lets them undo their work.
func (a *agent) serveHTTP(handler http.Handler, serve func(*http.Server) error) task {
	const headerPatience, stopPatience = 10 * time.Second, 3 * time.Second
	return func(ctx context.Context) error {
		server := &http.Server{
			Handler: handler, ReadHeaderTimeout: headerPatience, ErrorLog: slog.NewLogLogger(a.log.Handler(), slog.LevelWarn),
			MaxHeaderBytes: 16 << 10, IdleTimeout: 5 * time.Minute,
			BaseContext: func(net.Listener) context.Context { return ctx },
		}
		result := make(chan error, 1)
		go func() { result <- serve(server) }()
		select {
		case err := <-result:
			return err
		case <-ctx.Done():
		}
		stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopPatience)
		defer cancel()
		if server.Shutdown(stopping) != nil {
			server.Close()
		}
		if err := <-result; !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}
}

func (a *agent) probes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", a.metrics())
	verdict := func(w http.ResponseWriter, obstacle string) {
		if obstacle != "" {
			http.Error(w, obstacle, http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ok")
		}
	}
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { verdict(w, a.podObstacle()) })
	mux.HandleFunc("GET /readyz/host", func(w http.ResponseWriter, _ *http.Request) { verdict(w, a.ownObstacle()) })
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if err := a.stuck(); err != nil {
			verdict(w, err.Error())
		} else {
			verdict(w, "")
		}
	})
	return mux
}

func (a *agent) serveObjects(w http.ResponseWriter, r *http.Request) {
	store := a.store()
	if store == nil {
		http.Error(w, "this kiln has no role that reaches the object store", http.StatusServiceUnavailable)
		return
	}
	listing, err := List(store, objects.Kind(r.PathValue("kind")))
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_ = json.NewEncoder(w).Encode(listing)
}
