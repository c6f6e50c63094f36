package endpoint

import (
	"testing"
	"time"

	"kiln/agent/controller/site"
	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/objects"
)

// Stored ports and IP objects carry the UID and the names, and the MAC follows from the UID, so they may never change.
func TestAGatewaysPortKeepsItsIdentityUntilItAsksForSomethingElse(t *testing.T) {
	e := derive.New(derivetest.Problems{})
	ips := derive.NewInput[objects.Key, *objects.IP](e, "IP")
	asked := derive.NewInput[GatewayPort, Request](e, "request")
	requests := NewRequests(e, site.Central(), ips.Table)
	derive.Each(asked.Table, "port", requests.Add)
	endpoints := derive.Unique(requests.asked)

	const uid = "3053b4ead6de8326851319b5"
	record := &objects.IP{Spec: objects.IPSpec{Record: map[string]string{"kiln-uid": uid, objects.AnnotationAllocated: "true"}}}
	ips.Set(objects.KindIP.Named("red.vpc.on-wan"), record)
	port := ExternalPortOf("red", "wan")
	for addresses, isSame := range map[string]bool{"192.0.2.7": true, "192.0.2.8": false} {
		asked.Set(port, Request{Subnet: "wan", Addresses: addresses, Pool: "few", OwnerUID: "u1", Router: "red"})
		e.Settle(time.Now())
		got, exists := endpoints.Peek(port.Key())
		if !exists || got.PortName != "red.vpc.on-wan" || got.RouterPort() != "red-on-wan" {
			t.Fatalf("the endpoint is %+v", got)
		}
		isRestored := got.Meta.Annotations[objects.AnnotationAllocated] == "true"
		if (got.Owner.UID == uid) != isSame || isRestored != isSame {
			t.Errorf("with %s, it has the UID %s and %v", addresses, got.Owner.UID, got.Meta.Annotations)
		}
	}
}
