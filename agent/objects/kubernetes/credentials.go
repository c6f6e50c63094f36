package kubernetes

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"kiln/agent/wait"
	"kiln/config/textfile"
)

const credentialsPoll = 2 * time.Second

// A kubeconfig is the settings of one, with the contents of the files that it names.
type kubeconfig struct {
	*rest.Config
	// sum differs if any of those files does.
	sum    [sha256.Size]byte
	routes Routes
}

func readKubeconfig(path string) (kubeconfig, error) {
	// It is read first, so that a change in between shows in the next sum.
	text, err := textfile.Read(path)
	if err != nil {
		return kubeconfig{}, err
	}
	settings, err := clientcmd.BuildConfigFromFlags("", path)
	if err != nil {
		return kubeconfig{}, err
	}
	routes, err := routesIn(text)
	if err != nil {
		return kubeconfig{}, err
	}
	if len(routes.Servers)+len(routes.Fallbacks) > 0 {
		settings.Dial = routes.dial
	}
	token := []byte(settings.BearerToken)
	for _, file := range []struct {
		name    *string
		content *[]byte
	}{
		{&settings.CAFile, &settings.CAData}, {&settings.CertFile, &settings.CertData},
		{&settings.KeyFile, &settings.KeyData}, {&settings.BearerTokenFile, &token},
	} {
		if *file.name == "" {
			continue
		}
		content, err := textfile.Read(*file.name)
		if err != nil {
			return kubeconfig{}, err
		}
		// Without a CA, the client would trust the system's.
		if len(bytes.TrimSpace(content)) == 0 {
			return kubeconfig{}, fmt.Errorf("%s is empty", *file.name)
		}
		*file.name = ""
		*file.content = content
		text = append(text, content...)
	}
	settings.BearerToken = string(bytes.TrimSpace(token))
	settings.UserAgent = "kiln"
	return kubeconfig{settings, sha256.Sum256(text), routes}, nil
}

// credentials sends each request with the last kubeconfig that could be used. A watch that is open runs to its end.
type credentials struct {
	path      string
	inUse     kubeconfig
	transport atomic.Pointer[http.RoundTripper]
	routes    atomic.Pointer[Routes]
}

func (c *credentials) RoundTrip(request *http.Request) (*http.Response, error) {
	return (*c.transport.Load()).RoundTrip(request)
}

// load reports whether it has taken a change.
func (c *credentials) load() (bool, error) {
	next, err := readKubeconfig(c.path)
	if err != nil || next.sum == c.inUse.sum {
		return false, err
	}
	if c.inUse.Config != nil && next.Host != c.inUse.Host {
		return false, fmt.Errorf("its server is now %s, and that needs a restart", next.Host)
	}
	transport, err := rest.TransportFor(next.Config)
	if err != nil {
		return false, err
	}
	c.inUse = next
	c.routes.Store(&next.routes)
	if old := c.transport.Swap(&transport); old != nil {
		utilnet.CloseIdleConnectionsFor(*old)
	}
	return true, nil
}

func (c *credentials) follow(ctx context.Context, log *slog.Logger) {
	for logged := ""; wait.Pause(ctx, credentialsPoll); {
		isRenewed, err := c.load()
		if isRenewed {
			log.Info("the kubeconfig's new credentials are in use", "file", c.path)
		}
		if err != nil && err.Error() != logged {
			log.Warn("the kubeconfig cannot be used, so the last credentials stay", "file", c.path, "cause", err)
		}
		logged = fmt.Sprint(err)
	}
}
