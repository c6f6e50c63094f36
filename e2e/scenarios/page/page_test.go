package page

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"kiln/config"
	"kiln/e2e/browser"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// tiny has room for one Pod.
const tiny = `
---
{apiVersion: kubeovn.io/v1, kind: Subnet, metadata: {name: tiny}, spec: {cidrBlock: 10.9.0.0/30, namespaces: [small]}}
`

// A site is two hosts with a Service, which front may dial and stranger may not, and a browser on the first.
type site struct {
	t               *testing.T
	hosts           []*lab.Host
	front, stranger *lab.Workload
	ui              *lab.Process
	// link is the one that tab has used.
	link string
	tab  *browser.Tab
}

const store = "tcp 10.96.0.80:80"

func newSite(t *testing.T, l *lab.Lab) *site {
	s := &site{t: t}
	s.hosts = l.ClusterWith(map[string]string{"a": "observe: all\n", "b": "observe: all\n"}, config.ExampleService+tiny, "a", "b")
	s.front = s.hosts[0].Pod("default/front", "front", "")
	s.stranger = s.hosts[0].Pod("default/stranger", "stranger", "")
	s.hosts[1].Pod("default/store", "store", "").Serve(8080)
	s.hosts[1].Pod("small/only", "", "")
	s.front.Hears(store, "store sees "+s.front.IPs()[0].String())
	s.ui, s.link = startUI(t, s.hosts[0], "ui")
	s.tab = browser.Start(t, s.hosts[0].Namespace)
	s.tab.Open(s.link)
	return s
}

func TestThePage(t *testing.T) {
	fixture.InBothModes(t, func(t *testing.T, l *lab.Lab) {
		s := newSite(t, l)
		s.checkOverview()
		s.checkMap()
		s.checkConnections()
		s.checkTrace()
		s.checkPlan()
		if l.HasZones {
			return
		}
		s.checkSharing()
		s.checkDarkAndNarrow()
		s.checkDisconnection()
	})
}

func (s *site) checkOverview() {
	tab := s.tab
	tab.Sees("tr", "a ready", "b ready", "tiny in ovn-cluster 10.9.0.0/30 1 of 1")
	tab.Sees(".tiles", "the fullest is at 100%", "Workloads 4")
	tab.Sees(".findings", "tiny", "Remedy:")
	tab.Photograph("overview")
	if strings.Contains(tab.Address(), "token") {
		s.t.Errorf("the address keeps the token: %s", tab.Address())
	}
}

// checkMap sees a drop appear without a reload, and follows it with the mouse.
func (s *site) checkMap() {
	tab := s.tab
	tab.Click("nav a", "Map")
	tab.Await(line("pod:default/front", "pod:default/store", "allowed"))
	drop := line("pod:default/stranger", "pod:default/store", "dropped")
	tab.Await("!" + drop)
	s.stranger.Hears(store, "silence")
	tab.Await(drop)
	tab.Await(leaf("pod:small/only") + `.ancestors().map((box) => box.data("label")).join() === "small,Subnet tiny,Vpc ovn-cluster"`)
	tab.Photograph("map")

	clickOn(tab, leaf("pod:default/stranger"))
	tab.Sees(".facts", "default/stranger", s.stranger.IPs()[0].String(), "on a")
	tab.Await("!" + leaf("pod:default/front"))
	clickOn(tab, drop)
	tab.Sees(".detail", "default/stranger", "NetworkPolicy default/store")
}

// checkConnections uses only the keyboard, as do checkTrace and checkPlan.
func (s *site) checkConnections() {
	tab := s.tab
	tab.TabTo("nav a", "Connections")
	tab.Type(kb.Enter)
	tab.Sees("tbody", "default/front", "allowed", "default/stranger", "dropped", "via service/default/store")

	tab.TabTo("[name=pod]", "")
	tab.Type("default/stranger")
	tab.TabTo("[name=port]", "")
	tab.Type("8080" + kb.Enter)
	tab.Await(`document.querySelectorAll("tbody tr").length === 1`)
	tab.TabTo("td a", "")
	tab.Type(kb.Enter)
	tab.Sees(".detail", "app=stranger", "no ingress rule allows it", "matchLabels: app: front")
	tab.Sees(".detail .path", "in by stranger.default", "by Service default/store")
	tab.Photograph("connections")
	tab.Type(kb.Escape)
	tab.Await(`document.querySelector(".detail").hidden && document.activeElement.matches("td a")`)
	// A quick Escape can come before the page has heard of the record's address. Within one script it always does.
	address := browser.Value[string](tab, `document.activeElement.click();
		document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key: "Escape", bubbles: true}));
		location.href`)
	if strings.Contains(address, "open=") {
		s.t.Errorf("a quick Escape leaves the record open: %s", address)
	}

	tab.Go("connections?port=1")
	tab.Sees("main", "No record matches")
	tab.Go("connections?address=nonsense")
	tab.Sees("[role=alert]", "The records cannot be read", "nonsense")
}

func (s *site) checkTrace() {
	tab := s.tab
	tab.TabTo("nav a", "Trace")
	tab.Type(kb.Enter)
	tab.Sees("main", "Pick two ends")
	tab.TabTo("[name=from]", "")
	tab.Sees("datalist option", s.front.IPs()[0].String())
	tab.Type("default/front" + kb.Tab + "default/stranger" + kb.Tab + kb.Tab + "80" + kb.Enter)
	tab.Sees(".path", "in by front.default", "delivered to Pod default/stranger")
	tab.Photograph("trace")
	tab.Go("trace?from=nobody&to=default/front&protocol=icmp")
	tab.Sees("[role=alert]", `there is no Pod, Node or logical port "nobody"`)
}

func (s *site) checkPlan() {
	tab := s.tab
	tab.TabTo("nav a", "Plan")
	tab.Type(kb.Enter)
	tab.Sees("main", "Paste a manifest")
	tab.TabTo("textarea", "")
	tab.Type(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: store}, spec: {podSelector: ` +
		`{matchLabels: {app: store}}, ingress: [{from: [{podSelector: {matchLabels: {app: stranger}}}]}]}}`)
	tab.TabTo("button", "Plan")
	tab.Type(kb.Enter)
	tab.Sees(".closes", "default/front → default/store", "seen lately")
	tab.Sees(".opens", "default/stranger → default/store")
	tab.Photograph("plan")
	s.front.Hears(store, "store sees "+s.front.IPs()[0].String())

	tab.Go("plan?manifest={apiVersion: kubeovn.io/v1, kind: Subnet, metadata: {name: twin}, spec: {cidrBlock: 10.9.0.0/24}}")
	tab.Sees(".refused", "twin", "tiny")
}

func (s *site) checkSharing() {
	s.tab.Go("connections?verdict=dropped&port=8080")
	s.tab.Click("tbody td:nth-child(2)", "default/stranger")
	s.tab.Sees(".detail .path", "dropped by NetworkPolicy default/store")
	shared := s.tab.Address()

	second := s.tab.NewTab()
	second.Open(shared)
	second.Sees(".detail .path", "dropped by NetworkPolicy default/store")

	colleague := s.tab.NewProfile()
	colleague.Open(s.link)
	colleague.Sees("main", "that link has been used")
	colleague.Open(shared)
	colleague.Sees("main", "This browser has no session", "kiln ui")
	colleague.Photograph("locked")
	s.tab.Show()
}

func (s *site) checkDarkAndNarrow() {
	tab := s.tab
	const isDark = `parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 64`
	tab.Prefer("light")
	tab.Go("map")
	tab.Await("!(" + isDark + ") && " + leaf("pod:default/front") + `?.numericStyle("color")[0] < 64`)
	tab.Prefer("dark")
	tab.Await(isDark + " && " + leaf("pod:default/front") + `.numericStyle("color")[0] > 192`)
	tab.Photograph("dark")
	tab.Resize(360, 740)
	for view, text := range map[string]string{
		"overview": "1 of 1", "map": "default/stranger → default/store", "connections": "default/stranger", "plan": "Paste a manifest",
		"trace?from=default/stranger&to=default/store&protocol=tcp&port=8080": "podSelector",
	} {
		tab.Go(view)
		tab.Sees("main", text)
		expectNoOverflow(tab)
		name, _, _ := strings.Cut(view, "?")
		tab.Photograph("narrow-" + name)
	}
	tab.Resize(1360, 820)
	tab.Prefer("light")
}

// checkDisconnection ends `kiln ui`, starts it again, and then ends the kiln that it asks.
func (s *site) checkDisconnection() {
	tab := s.tab
	tab.Go("connections?verdict=dropped")
	tab.Sees("tbody", "default/stranger")
	if status := s.ui.Stop(); status != 0 {
		s.t.Errorf("kiln ui ends with %d:\n%s", status, s.ui.Log())
	}
	tab.Await(`!document.getElementById("disconnected").hidden`)
	tab.Sees("tbody", "default/stranger")
	tab.Photograph("disconnected")

	_, link := startUI(s.t, s.hosts[0], "ui-again")
	tab.Sees("main", "The session has ended")
	tab.TabTo("input", "")
	tab.Type(link + kb.Enter)
	tab.Sees("tbody", "default/stranger")
	tab.Await(`document.getElementById("disconnected").hidden`)

	s.hosts[0].Agent.Stop()
	tab.Sees("[role=alert]", "The records cannot be read", "What is shown is from")
	tab.Photograph("stale")
}
