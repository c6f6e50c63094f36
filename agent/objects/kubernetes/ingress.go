package kubernetes

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/types"

	"kiln/agent/objects"
)

// ingressCondition lists the addresses that kiln has put into a Service's status, in the same write.
// So kiln tells its own from another controller's by nothing that a tenant can edit.
const ingressCondition = "kiln/LoadBalancerAssigned"

// ingressWriter returns the value of AnnotationIngressWriter for a Service's status.
func ingressWriter(text jsontext.Value) string {
	status := narrow[struct {
		Conditions   objects.Conditions `json:"conditions"`
		LoadBalancer struct {
			Ingress []struct {
				IP string `json:"ip"`
			} `json:"ingress"`
		} `json:"loadBalancer"`
	}](text)
	var ips []string
	for _, ingress := range status.LoadBalancer.Ingress {
		ips = append(ips, ingress.IP)
	}
	own := status.Conditions.Get(ingressCondition)
	switch {
	// The server itself empties the list when the Service's type changes.
	case own.Type != "" && (len(ips) == 0 || slices.Equal(ips, strings.Split(own.Message, ","))):
		return objects.WrittenByKiln
	case len(ips) > 0:
		return objects.WrittenByAnother
	}
	return ""
}

// writeIngress reads the Service first, and writes on condition of that version, so that it never replaces what another has written.
func (s *Store) writeIngress(ctx context.Context, p objects.Patch) error {
	text, err := s.request(http.MethodGet, p.Key, "").DoRaw(ctx)
	if err != nil {
		return err
	}
	now := readWire(text)
	if now.Metadata.UID != p.UID || ingressWriter(now.Status) == objects.WrittenByAnother {
		s.takeAnswer(now.item(p.Key.Kind, s.Zone), false)
		return nil
	}
	condition := members{"type": ingressCondition, "$patch": "delete"}
	balancer := members{"ingress": nil}
	if ips := *p.Ingress; len(ips) > 0 {
		balancer["ingress"] = objects.BalancerStatusOf(ips).Ingress
		condition = members{
			"type": ingressCondition, "status": objects.True, "reason": "FromPool", "message": objects.JoinAddrs(ips),
			"lastTransitionTime": time.Now().UTC().Truncate(time.Second),
		}
	}
	_, err = s.send(ctx, p.Key, s.request(http.MethodPatch, p.Key, "", "status"), types.StrategicMergePatchType, members{
		"metadata": members{"resourceVersion": now.Metadata.Version},
		"status":   members{"loadBalancer": balancer, "conditions": []members{condition}},
	})
	return err
}
