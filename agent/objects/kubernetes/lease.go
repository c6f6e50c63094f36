package kubernetes

import (
	"context"
	"crypto/rand"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kiln/agent/wait"
)

const (
	leasePath = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
	leaseName = "kiln-manager"
	// Others take a lease that has not changed for leaseTime on their own clock. Its holder stops
	// acting after half of that, which leaves its last writes time to end.
	leaseTime, leaseRenewal = 10 * time.Second, time.Second
)

type lease struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name    string `json:"name"`
		Version string `json:"resourceVersion,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Holder  string `json:"holderIdentity"`
		Seconds int    `json:"leaseDurationSeconds"`
		Renewed string `json:"renewTime"`
	} `json:"spec"`
}

// contend keeps trying for the lease until ctx ends. client-go's leader election is not used, as it links every API group:
// that adds 16 MB to the binary, and 10 MB to the memory of each host, though only managers contend.
func (s *Store) contend(ctx context.Context) {
	self := s.Contender + "_" + rand.Text()
	var seen lease
	for changed := time.Now(); ctx.Err() == nil; wait.Pause(ctx, leaseRenewal) {
		began := time.Now()
		var now lease
		text, err := s.client.Get().AbsPath(leasePath, leaseName).Timeout(leaseTime / 4).DoRaw(ctx)
		request := s.client.Verb(http.MethodPut).AbsPath(leasePath, leaseName)
		if apierrors.IsNotFound(err) {
			request = s.client.Post().AbsPath(leasePath)
			err = nil
		} else if err == nil {
			err = json.Unmarshal(text, &now)
		}
		if err == nil && now != seen {
			seen, changed = now, time.Now()
		}
		if err == nil && (now.Spec.Holder == self || now.Spec.Holder == "" || time.Since(changed) > leaseTime) {
			now.APIVersion, now.Kind, now.Metadata.Name = "coordination.k8s.io/v1", "Lease", leaseName
			now.Spec.Holder = self
			now.Spec.Seconds = int(leaseTime.Seconds())
			now.Spec.Renewed = began.UTC().Format("2006-01-02T15:04:05.000000Z")
			if err = request.SetHeader("Content-Type", string(plainJSON)).Body([]byte(marshal(now))).Timeout(leaseTime / 4).Do(ctx).
				Error(); err == nil {
				s.mu.Lock()
				s.leasedUntil = began.Add(leaseTime / 2)
				s.mu.Unlock()
			}
		}
		if apierrors.IsForbidden(err) {
			s.Log.Warn("the manager may not take its lease: it needs the group kiln-controller", "cause", err)
			wait.Pause(ctx, leaseTime)
		}
		s.Wake()
	}
}
