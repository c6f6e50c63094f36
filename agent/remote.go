package agent

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"kiln/agent/db"
	"kiln/agent/health"
	"kiln/agent/local"
	"kiln/agent/objects/kubernetes"
	"kiln/agent/remote"
	"kiln/agent/trace"
	"kiln/agent/wait"
	"kiln/config"
)

// remoteAddr is empty if the process serves no commands from kubeconfigs.
func (a *agent) remoteAddr() string {
	switch {
	case a.Remote.Namespace == "":
		return ""
	case a.Has(config.RoleNode):
		return fmt.Sprint(":", a.Remote.NodePort)
	}
	return fmt.Sprint(":", a.Remote.Port)
}

func (a *agent) prepareRemote() ([]task, error) {
	if a.remoteAddr() == "" {
		return nil, nil
	}
	api, err := kubernetes.Dial(a.Kubeconfig)
	if err != nil {
		return nil, err
	}
	cfg := remote.Config{
		Log: a.log, API: api, Home: a.Remote.Namespace, NodePort: a.Remote.NodePort, HasZones: a.Has(config.RoleManager),
		View: a.view, Run: a.runRemote,
	}
	if a.Has(config.RoleNode) {
		cfg.Node = a.Name
	}
	return []task{
		func(ctx context.Context) error { api.Run(ctx, a.log); return nil },
		func(ctx context.Context) error { a.serveRemote(ctx, remote.NewServer(cfg)); return nil },
	}, nil
}

// serveRemote keeps trying, as a port that is taken is no reason to leave the host without a network.
func (a *agent) serveRemote(ctx context.Context, server *remote.Server) {
	const retry = 5 * time.Second
	problems := a.roles[0].NewStanding()
	for more := true; more; more = wait.Pause(ctx, retry) {
		listener, err := net.Listen("tcp", a.remoteAddr())
		if err == nil {
			problems.Replace()
			err = server.Serve(ctx, listener)
		}
		if err != nil {
			problems.Replace(health.Problem{Subject: "commands from a kubeconfig", Message: err.Error(), Severity: health.Notice})
		}
	}
}

func (a *agent) runRemote(ctx context.Context, r remote.Request, stdout, stderr io.Writer) error {
	fetch := func(route string, query url.Values) error {
		return local.Process{RunDir: a.RunDir}.Exchange(ctx, http.MethodGet, route+"?"+query.Encode(), nil, func(body io.Reader) error {
			_, err := io.Copy(stdout, body)
			return err
		})
	}
	switch {
	case r.Command == remote.Capture:
		return fetch(CaptureRoute, url.Values{"pod": r.Args, "count": {r.Flags["count"]}})
	case r.Command == remote.CapturePort:
		return fetch(CaptureRoute, url.Values{"port": trace.PortNames(r.Args[0]), "count": {r.Flags["count"]}})
	case r.Command != remote.Backup:
		return remote.RunProgram(ctx, r, a.RunDir, a.endpoints(), stdout, stderr)
	case len(r.Args) == 0:
		return fetch(db.DatabasesRoute, nil)
	case a.db == nil || a.db.Store.Database(r.Args[0]) == nil:
		return fmt.Errorf("%s has no database %.80q", a.Name, r.Args[0])
	}
	query := url.Values{}
	allowsStale, _ := strconv.ParseBool(r.Flags["allow-stale"])
	if allowsStale {
		query.Set(db.StaleParameter, "")
	}
	return fetch(db.DatabasesRoute+"/"+r.Args[0], query)
}
