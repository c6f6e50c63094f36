// Package ui is the page of `kiln ui`, and its server.
//
// The server has no way into the cluster of its own. For each question of the page it runs one of kiln's commands that
// only read, as the user would, so it has exactly that user's rights. It listens on loopback, where other users and
// other sites can reach it too, and so answers only a session: see sessions.
package ui

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/net/netutil"
)

//go:embed page
var embedded embed.FS

const (
	// mostConnections is far above the six that a browser opens.
	mostConnections = 256
	// mostQuestion bounds a request's body, which may hold a manifest.
	mostQuestion = 1 << 20
	mostLogin    = 1 << 10
)

// policy lets the page load only this server's files, and forbids every way of turning text into markup or code.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// A Server serves the page on a loopback address.
type Server struct {
	listener net.Listener
	commands *commands
	sessions sessions
}

// Listen takes a port of 127.0.0.1, or any free one for 0.
func Listen(port uint16, run Runner) (*Server, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
	if err != nil {
		return nil, err
	}
	return &Server{listener: netutil.LimitListener(listener, mostConnections), commands: newCommands(run)}, nil
}

// NewLink returns an address that lets one browser in. The link before it, if unused, ends.
// The token is in the fragment, which a browser sends to no server and no proxy.
func (s *Server) NewLink() string {
	return "http://" + s.listener.Addr().String() + "/#token=" + s.sessions.newToken()
}

// Serve returns when ctx has ended, and with it every command.
func (s *Server) Serve(ctx context.Context) error {
	files, err := fs.Sub(embedded, "page")
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("GET /", http.FileServerFS(files))
	routes.HandleFunc("POST /api/session", s.login)
	routes.HandleFunc("POST /api/ping", s.inSession(func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, answer{}) }))
	routes.HandleFunc("POST /api/inventory", s.inSession(s.answerInventory))
	routes.HandleFunc("POST /api/run/{query}", s.inSession(s.answerQuery))
	server := &http.Server{
		Handler: guard(routes), BaseContext: func(net.Listener) context.Context { return ctx },
		ReadTimeout: 10 * time.Second, WriteTimeout: 2 * patience, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
	}
	stop := context.AfterFunc(ctx, func() { server.Close() })
	defer stop()
	err = server.Serve(s.listener)
	if errors.Is(err, http.ErrServerClosed) {
		s.commands.awaitEnd()
		return nil
	}
	return err
}

// guard refuses a name that only resolves to loopback, and a request that another site's page has made.
// Any port will do, as ssh may forward another.
func guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		host := (&url.URL{Host: r.Host}).Hostname()
		origin := r.Header.Get("Origin")
		switch {
		case !slices.Contains([]string{"127.0.0.1", "localhost", "::1"}, host):
			refuse(w, http.StatusForbidden, "this page is served only under the names 127.0.0.1 and localhost")
		case origin != "" && origin != "http://"+r.Host:
			refuse(w, http.StatusForbidden, "another site may not ask")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (s *Server) login(w http.ResponseWriter, r *http.Request) {
	var given struct {
		Token string `json:"token"`
	}
	err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, mostLogin), &given)
	if err != nil {
		refuse(w, http.StatusBadRequest, "expected a token: "+err.Error())
		return
	}
	secret, isValid := s.sessions.open(given.Token)
	if !isValid {
		refuse(w, http.StatusUnauthorized, "that link has been used, or is of another run of kiln ui")
		return
	}
	reply(w, http.StatusOK, map[string]string{"session": secret})
}

func (s *Server) inSession(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		secret, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		if !isBearer || !s.sessions.has(secret) {
			refuse(w, http.StatusUnauthorized, "this browser has no session: open the link that kiln ui prints")
			return
		}
		next(w, r)
	}
}

func (s *Server) answerQuery(w http.ResponseWriter, r *http.Request) {
	var q question
	err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, mostQuestion), &q, json.RejectUnknownMembers(true))
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		refuse(w, http.StatusRequestEntityTooLarge, "the page takes at most 1 MiB: give a larger manifest to `kiln plan -f`")
		return
	}
	if err != nil {
		refuse(w, http.StatusBadRequest, "expected a question: "+err.Error())
		return
	}
	line, err := q.commandLine(r.PathValue("query"))
	if err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	reply(w, http.StatusOK, s.commands.ask(r.Context(), line, q.Input))
}

func (s *Server) answerInventory(w http.ResponseWriter, r *http.Request) {
	reply(w, http.StatusOK, takeInventory(r.Context(), s.commands))
}

func refuse(w http.ResponseWriter, status int, why string) { reply(w, status, answer{Error: why}) }

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, body) // the browser has gone
}
