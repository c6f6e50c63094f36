package suggest

import (
	"net/netip"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/agent/observe"
)

func TestAVirtualAddressIsAllowedAsAnAddress(t *testing.T) {
	in := Input{Namespace: "shop", Pods: map[objects.Key]map[string]string{}}
	end := func(name, address string) observe.End {
		in.Pods[objects.KindPod.At("shop/"+name)] = map[string]string{"app": name}
		return observe.End{Kind: "Pod", Namespace: "shop", Name: name, Address: netip.MustParseAddr(address), Port: 80}
	}
	client, holder := end("client", "10.0.0.2"), end("holder", "10.0.0.80")
	holder.IsVirtual = true
	in.Records = []observe.Record{{Verdict: observe.Allowed, Protocol: "tcp", From: client, To: holder, Count: 1}}
	var got strings.Builder
	err := Suggest(in).WriteYAML(&got)
	if err != nil || !strings.Contains(got.String(), "10.0.0.80/32") || !strings.Contains(got.String(), "from:") {
		t.Errorf("got %v, and:\n%s", err, &got)
	}
}
