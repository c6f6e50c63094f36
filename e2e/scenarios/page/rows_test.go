package page

import (
	"net/url"
	"testing"

	"kiln/e2e/browser"
	"kiln/e2e/lab"
)

// markup would change the page if it were taken for anything but text.
const markup = `<b id=planted>&amp;</b>`

func TestRowsWithoutObjectsGoByTheirOwnNamesWhichStayText(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	central := l.Central(lab.Kiln, lab.Kiln)
	_, link := startUI(t, central.Host, "ui")
	tab := browser.Start(t, central.Namespace)
	tab.Open(link)
	tab.Sees("main", "No Subnets")
	tab.Go("map")
	tab.Sees("main", "Nothing to draw", "Nothing was recorded")
	tab.Photograph("empty")

	hv := central.Chassis("hv", lab.Kiln)
	central.NB("ls-add neutron-1")
	central.Route("neutron-2", "neutron-1", "10.0.0.254/24")
	a, b := hv.Plug("neutron-1", "id-a", "10.0.0.1/24"), hv.Plug("neutron-1", "incus-net1-b", "10.0.0.2/24")
	for row, key := range map[string]string{
		"Logical_Switch neutron-1": "network_name", "Logical_Router neutron-2": "router_name", "Logical_Switch_Port id-a": "port_name",
	} {
		central.NB(`set %s 'external_ids:"neutron:%s"="%s"'`, row, key, markup)
	}
	central.NB(`set Logical_Switch_Port id-a 'external_ids:"neutron:project_id"=tenant'`)
	central.NB(`--id=@dns create DNS external_ids:incus_switch_port=incus-net1-b records:c1.incus=10.0.0.2 ` +
		`-- add Logical_Switch neutron-1 dns_records @dns`)
	central.NB("'--name=%s' acl-add neutron-1 to-lport 1000 'udp.dst == 53' drop", markup)
	central.Sync()
	b.Serve(80)
	a.Hears("tcp 10.0.0.2:80", "incus-net1-b sees 10.0.0.1")
	a.Hears("udp 10.0.0.2:53", "silence")

	address, _ := url.Parse(link)
	address.Fragment = "/map"
	tab.Open(address.String())
	tab.Await(line("port:id-a", "port:incus-net1-b", "dropped"))
	tab.Sees(".panel", markup+" → c1.incus", markup+" Router")
	tab.Photograph("map")
	for _, view := range []struct{ name, part string }{
		{"overview", "tbody"},
		{"map?at=port:id-a", ".facts"},
		{"map?at=" + url.QueryEscape(markup), ".blank"},
		{"trace?from=id-a&to=incus-net1-b&protocol=udp&port=53", ".path"},
		{"trace?protocol=icmp&to=incus-net1-b&from=" + url.QueryEscape(markup), "[role=alert]"},
		{"connections", "tbody"},
	} {
		tab.Go(view.name)
		tab.Sees(view.part, markup)
		tab.Await(`!document.getElementById("planted")`)
	}
	tab.Click("tbody td:nth-child(4)", "udp/53")
	tab.Sees(".detail .rule", "udp.dst == 53")
	tab.Sees(".detail .path", "in by id-a", "dropped by ACL "+markup)
	tab.Await(`!document.getElementById("planted")`)
	tab.Photograph("connections")
	tab.Go("overview")
	tab.Sees("tbody", "10.0.0.0/24 3 of 254")
}
