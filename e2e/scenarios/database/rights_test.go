package database

import (
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
	"kiln/ovsdb/trust"
)

func TestWorkersMigratePortsAndTakeOverGatewaysWithoutFullRights(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	pki := l.Dir + "/pki"
	l.Run(lab.Binary(), "pki", "init", "--dir", pki)
	l.Run(lab.Binary(), "pki", "issue", "--dir", pki, "--central", "central")
	l.Run(lab.Binary(), "pki", "issue", "--dir", pki, "stock", "kiln")
	central, stock, kiln := l.Host("central"), l.Host("stock").WithOVS(), l.Host("kiln").WithOVS()
	central.StartKiln(fixture.KilnFlags(trust.FilesOf(pki, "central"), "--role=db,northd", "--sb-listen=pssl:6642")...)
	central.AwaitReady()
	remote := "ssl:" + central.Address + ":6642"
	stock.Stock("ovs-vsctl set open . external_ids:system-id=stock external_ids:ovn-remote=%s external_ids:ovn-encap-type=geneve "+
		"external_ids:ovn-encap-ip=%s external_ids:ovn-bridge-datapath-type=netdev", remote, stock.TunnelIP)
	stock.StartStock("ovn-controller", "ovn-controller", strings.Fields(stockFlags(trust.FilesOf(pki, "stock")))...)
	kiln.StartKiln(fixture.KilnFlags(trust.FilesOf(pki, "kiln"), "--role=node", "--encap-ip", kiln.TunnelIP, "--sb="+remote)...)
	ids := map[string]string{}
	for _, h := range []*lab.Host{stock, kiln} {
		central.Stock("ovn-sbctl --timeout=60 wait-until Chassis_Private %s", h.Name)
		ids[h.Name] = strings.TrimSpace(central.Stock("ovn-sbctl get Chassis %s _uuid", h.Name))
		h.Stock("ovs-vsctl add-port br-int vm -- set Interface vm type=internal external_ids:iface-id=vm")
	}
	isBound := func(port, main, additional string) {
		t.Helper()
		central.Stock("ovn-sbctl --timeout=60 wait-until Port_Binding %s chassis=%s additional_chassis=[%s]", port, ids[main],
			ids[additional])
	}

	nbctl(central, "ls-add s -- lsp-add s vm -- lsp-set-options vm requested-chassis=stock")
	isBound("vm", "stock", "")
	for _, move := range [][2]string{{"stock", "kiln"}, {"kiln", "stock"}} {
		from, to := move[0], move[1]
		nbctl(central, "lsp-set-options vm requested-chassis="+from+","+to)
		isBound("vm", from, to)
		nbctl(central, "lsp-set-options vm requested-chassis="+to)
		isBound("vm", to, "")
	}

	nbctl(central, "lr-add r -- lrp-add r out 02:00:00:00:00:01 10.0.0.1/24 -- lrp-set-gateway-chassis out stock")
	nbctl(central, "lsp-add s to-r -- lsp-set-type to-r router -- lsp-set-options to-r router-port=out")
	isBound("cr-out", "stock", "")
	for _, move := range [][2]string{{"stock", "kiln"}, {"kiln", "stock"}} {
		nbctl(central, "lrp-del-gateway-chassis out "+move[0]+" -- lrp-set-gateway-chassis out "+move[1])
		isBound("cr-out", move[1], "")
	}
}
