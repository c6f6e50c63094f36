package inpod

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kiln/agent/objects/kubernetes"
)

const accountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// The name is one that every API server's certificate has, and is never looked up.
const kubeconfigText = `{"apiVersion": "v1", "kind": "Config", "current-context": "pod",
 "contexts": [{"name": "pod", "context": {"cluster": "pod", "user": "pod"}}],
 "users": [{"name": "pod", "user": {"tokenFile": "` + accountDir + `/token"}}],
 "clusters": [{"name": "pod", "cluster": {"server": "https://kubernetes.default.svc", "certificate-authority": "` + accountDir + `/ca.crt",
  "extensions": [{"name": "` + kubernetes.RoutesExtension + `", "extension": %s}]}}]}
`

func (p *pod) kubeconfig() string { return filepath.Join(p.runDir, "kubeconfig") }

// routes has the record's API servers first. The kubelet has read that too, for RECORDED_API_SERVERS, by its own way.
// The Service works only where something else serves it.
func routes(r record) kubernetes.Routes {
	servers := splitList(r.Data.APIServers)
	service := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	fallbacks := slices.Concat(splitList(os.Getenv("RECORDED_API_SERVERS")), splitList(os.Getenv("API_SERVERS")), []string{service})
	fallbacks = slices.DeleteFunc(fallbacks, func(address string) bool { return slices.Contains(servers, address) })
	// An operator's choice, such as a load balancer, goes before what was found.
	if chosen := splitList(os.Getenv("CHOSEN_API_SERVERS")); len(chosen) > 0 {
		return kubernetes.Routes{Servers: chosen, Fallbacks: append(servers, fallbacks...)}
	}
	return kubernetes.Routes{Servers: servers, Fallbacks: slices.Compact(fallbacks)}
}

func (p *pod) writeKubeconfig(r record) error {
	extension, err := json.Marshal(routes(r))
	if err != nil {
		return err
	}
	return writeFile(p.kubeconfig(), fmt.Appendf(nil, kubeconfigText, extension), 0o600)
}

func (p *pod) explainOutage(err error) error {
	if err == nil || errors.As(err, new(apierrors.APIStatus)) {
		return err
	}
	cause := strings.ReplaceAll(err.Error(), "\n", "; ")
	return fmt.Errorf("%s. If none of these is an API server, set the chart's value apiServers", cause)
}

type endpointSlice struct {
	Endpoints []struct {
		Addresses []string `json:"addresses"`
	} `json:"endpoints"`
	Ports []struct {
		Port int `json:"port"`
	} `json:"ports"`
}

// followAPIServers tells take of their addresses, whenever there are any.
func (p *pod) followAPIServers(ctx context.Context, take func(string)) {
	const path = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
	only := url.Values{"fieldSelector": {"metadata.name=kubernetes"}}
	kubernetes.Follow(ctx, p.client, path, only, func(found map[string]endpointSlice, _ error) {
		var servers []string
		slice := found["default/kubernetes"]
		for _, endpoint := range slice.Endpoints {
			if len(endpoint.Addresses) > 0 && len(slice.Ports) > 0 {
				servers = append(servers, net.JoinHostPort(endpoint.Addresses[0], strconv.Itoa(slice.Ports[0].Port)))
			}
		}
		slices.Sort(servers)
		if len(servers) > 0 {
			take(strings.Join(servers, ","))
		}
	})
}
