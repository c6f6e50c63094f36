package hostnet

import (
	"testing"

	"kiln/agent/objects"
)

// The rules that the kernel stores across an upgrade carry these names, so they may never change.
func TestAnExitsChainIsNamedAsInTheFirstRelease(t *testing.T) {
	shop := objects.KindEgressIP.Named("shop")
	gateway := objects.Key{Kind: "EgressGateway", Namespace: "ns", Name: "gw"}
	for want, e := range map[string]exit{
		"exit_6179e186e8f757ae463b": {owner: shop, is4: true},
		"exit_5b3ac45ea806056f5580": {owner: shop},
		"exit_aa093e7b7ad3df4346af": {owner: gateway, is4: true},
	} {
		if e.chain("exit") != want {
			t.Errorf("the chain of %+v is %s, want %s", e, e.chain("exit"), want)
		}
	}
}
