package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"kiln/agent/objects"
	"kiln/agent/objects/kubernetes"
	"kiln/agent/wait"
)

const (
	// mostLookups bounds what callers without any right can make a Pod ask of the API server at once.
	mostLookups = 4
	// mostCaptures is for all namespaces together, so that tenants leave connections for the other commands.
	mostCaptures = 64
	bodyPatience = 10 * time.Second
)

// Config is what a Server needs.
type Config struct {
	Log *slog.Logger
	API *kubernetes.Client
	// Home is kiln's namespace.
	Home string
	// Node is the name of this host's, in a node Pod. It is empty in a central one, which passes requests on to NodePort.
	Node     string
	NodePort uint16
	HasZones bool
	View     func() objects.View
	// Run runs a checked request, whose right is proven. An error other than an ExitStatus is printed for it.
	Run func(ctx context.Context, request Request, stdout, stderr io.Writer) error
}

// A Server answers requests.
type Server struct {
	Config
	lookups chan struct{}

	mu       sync.Mutex
	running  map[ticketKey]int
	captures int
	// used has the digests that a node Pod has served, as it may not delete a Ticket.
	used map[string]time.Time
}

// NewServer returns one that does not listen yet.
func NewServer(cfg Config) *Server {
	return &Server{Config: cfg, lookups: make(chan struct{}, mostLookups), running: map[ticketKey]int{}, used: map[string]time.Time{}}
}

// A job is a request whose Ticket has been seen.
type job struct {
	Request
	body   []byte
	key    ticketKey
	ticket ticket
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := s.serve(w, r)
	if err == nil {
		return
	}
	_, mayPass := errors.AsType[passing](err)
	w.Header().Set(verdictHeader, refused)
	if mayPass || errors.Is(err, errNoTicket) {
		w.Header().Set(verdictHeader, tryAgain)
	}
	http.Error(w, err.Error(), http.StatusForbidden)
}

// serve returns an error only if it has not begun to answer.
func (s *Server) serve(w http.ResponseWriter, r *http.Request) error {
	j, err := s.receive(w, r)
	if err != nil {
		return err
	}
	prove(r.Context())
	ctx, cancel := context.WithTimeout(r.Context(), commands[j.Command].patience()+s.grace())
	defer cancel()
	node, err := s.nodeFor(j.Request)
	if err == nil {
		err = s.takeSlot(j.key)
	}
	if err != nil {
		_ = s.use(ctx, j) // one that is left grows stale
		return err
	}
	defer s.freeSlot(j.key)
	if node != s.Node {
		return s.relay(ctx, w, j, node)
	}
	out, err := newAnswer(w, j.Key)
	if err == nil {
		err = s.use(ctx, j)
	}
	if err == nil {
		s.run(ctx, j, out)
	}
	return err
}

// grace lets the Pod that runs a command be the one that ends it, and says why.
func (s *Server) grace() time.Duration {
	if s.Node == "" {
		return 2 * stopPatience
	}
	return 0
}

func (s *Server) receive(w http.ResponseWriter, r *http.Request) (j job, err error) {
	if r.Method != http.MethodPost || r.URL.Path != route {
		return j, errors.New("expected a command from `kiln` or `kubectl ko`")
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyPatience))
	j.body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, mostRequest))
	if err != nil {
		return j, fmt.Errorf("the request cannot be read, or has more than %d bytes", mostRequest)
	}
	_ = control.SetReadDeadline(time.Time{})
	err = json.Unmarshal(j.body, &j.Request, json.RejectUnknownMembers(true))
	if err != nil {
		return j, fmt.Errorf("the cluster's kiln does not understand the request, and may be older than yours: %w", err)
	}
	err = j.Check()
	if err != nil {
		return j, err
	}
	j.key = j.Request.ticket(s.Home)
	j.ticket, err = s.lookUp(r.Context(), j)
	return j, err
}

func (s *Server) lookUp(ctx context.Context, j job) (ticket, error) {
	select {
	case s.lookups <- struct{}{}:
		defer func() { <-s.lookups }()
	case <-time.After(apiPatience):
		return ticket{}, passing{errors.New("too many requests wait for their Tickets to be read")}
	case <-ctx.Done():
		return ticket{}, ctx.Err()
	}
	t, isGood, err := readTicket(ctx, s.API, j.key, j.body)
	switch {
	case errors.Is(err, errNoTicket):
		return t, err
	case err != nil:
		return t, passing{fmt.Errorf("kiln cannot read the Ticket: %w", err)}
	case !isGood:
		// The client has written over one that was left behind. Its next is then a new object.
		j.ticket = t
		_ = s.use(ctx, j)
		return t, errNoTicket
	}
	return t, nil
}

// use succeeds once for a Ticket.
func (s *Server) use(ctx context.Context, j job) error {
	if s.Node == "" {
		return useTicket(ctx, s.API, j.key, j.ticket)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for digest, at := range s.used {
		if time.Since(at) > 2*ticketLifetime {
			delete(s.used, digest)
		}
	}
	_, isUsed := s.used[j.ticket.Digest]
	if isUsed {
		return errNoTicket
	}
	s.used[j.ticket.Digest] = time.Now()
	return nil
}

// takeSlot counts each right by itself, so that those who have one cannot keep others from theirs.
func (s *Server) takeSlot(key ticketKey) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running[key] >= commands[key.name].slots() {
		return passing{fmt.Errorf("%s runs %d times already, which is the limit", key.name, s.running[key])}
	}
	if key.name == Capture {
		if s.captures >= mostCaptures {
			return passing{fmt.Errorf("%d captures run already, which is the limit", s.captures)}
		}
		s.captures++
	}
	s.running[key]++
	return nil
}

func (s *Server) freeSlot(key ticketKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if key.name == Capture {
		s.captures--
	}
	s.running[key]--
	if s.running[key] == 0 {
		delete(s.running, key)
	}
}

func (s *Server) run(ctx context.Context, j job, out *answer) {
	const idlePause = 15 * time.Second
	c := commands[j.Command]
	if c.changes || c.lifetime > 0 || j.Command == Backup {
		s.Log.Info("running a command for a kubeconfig", "command", j.Command, "args", fmt.Sprintf("%.300s", fmt.Sprint(j.Args)))
	}
	if out.begin() != nil {
		return
	}
	running, stop := context.WithTimeout(ctx, c.patience())
	defer stop()
	var idler sync.WaitGroup
	idler.Go(func() {
		for wait.Pause(running, idlePause) && out.send(frameIdle, nil) == nil {
			continue
		}
	})
	stderr := channel{out, frameError}
	stdout := io.Writer(channel{out, frameOutput})
	if j.Command == Capture {
		stdout = newThrottle(running, stdout, stderr)
	}
	err := s.Run(running, j.Request, stdout, stderr)
	if errors.Is(running.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("%s was ended after %v, which is the limit", j.Command, c.patience())
	} else if running.Err() != nil {
		err = errors.New("the kiln that ran this is stopping")
	}
	stop()
	idler.Wait()
	status, hasSaidWhy := errors.AsType[ExitStatus](err)
	if err != nil && !hasSaidWhy {
		fmt.Fprintln(stderr, "kiln:", err)
		status = 1
	}
	_ = out.send(frameExit, []byte{byte(status)})
}
