package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
)

// RoutesExtension names an extension of a kubeconfig's cluster, whose value is Routes.
const RoutesExtension = "kiln/routes"

// Routes are where to dial in place of the kubeconfig's server. A Pod needs them, as the
// API server's own Service works only once kiln does. Each is HOST:PORT.
type Routes struct {
	Servers []string `json:"servers"`
	// Fallbacks are tried last.
	Fallbacks []string `json:"fallbacks"`
}

func routesIn(kubeconfig []byte) (routes Routes, _ error) {
	file, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return routes, err
	}
	current := file.Contexts[file.CurrentContext]
	if current == nil || file.Clusters[current.Cluster] == nil {
		return routes, nil
	}
	extension, isThere := file.Clusters[current.Cluster].Extensions[RoutesExtension].(*runtime.Unknown)
	if !isThere {
		return routes, nil
	}
	return routes, json.Unmarshal(extension.Raw, &routes)
}

// dial spreads the hosts over the servers.
func (r Routes) dial(ctx context.Context, network, _ string) (_ net.Conn, failures error) {
	dialer := net.Dialer{Timeout: 2 * time.Second}
	servers := slices.Clone(r.Servers)
	rand.Shuffle(len(servers), func(i, j int) { servers[i], servers[j] = servers[j], servers[i] })
	for _, address := range append(servers, r.Fallbacks...) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err == nil {
			return conn, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, fmt.Errorf("no API server answers: %w", failures)
}

// Servers returns the HOST:PORT of each API server.
func (s *Store) Servers() []string {
	if routes := s.credentials.routes.Load(); len(routes.Servers)+len(routes.Fallbacks) > 0 {
		return routes.Servers
	}
	address := s.client.Get().URL()
	usual := "443"
	if address.Scheme == "http" {
		usual = "80"
	}
	return []string{net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), usual))}
}
