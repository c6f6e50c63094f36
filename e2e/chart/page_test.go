package chart

import (
	"kiln/e2e/browser"
)

// startUI runs `kubectl ko ui`, and returns its link.
func (u user) startUI(name string) string {
	dir := u.host.Dir
	ui := u.host.Start(u.host.Path(name+".log"), "env", "-i", "PATH="+dir, "HOME="+dir, "KUBECONFIG="+u.kubeconfig,
		"kubectl", "ko", "ui", "--port=0")
	return browser.LinkOf(u.t, ui)
}

// checkPage shows that the page has the rights of whoever runs it, and no more.
func (l *laptop) checkPage(viewer, admin user) {
	const trace = "trace?from=default/stranger&to=default/web&protocol=tcp&port=80"
	l.Apply(onlyClient)
	viewer.sees("kubectl ko trace default/stranger default/web tcp 80", "dropped by NetworkPolicy default/web")
	tab := browser.Start(l.t, l.host.Namespace)

	tab.Open(admin.startUI("ui-admin"))
	tab.Sees("tbody", "one ready", "two ready", "ovn-default")
	tab.Go("map?at=pod:shop/till")
	tab.Sees(".facts", "shop/till", "on two")
	tab.Sees("main", "2 hosts answered")
	tab.Go(trace)
	tab.Sees("main", "dropped by NetworkPolicy default/web", "podSelector")

	tab.Open(viewer.startUI("ui-viewer"))
	tab.Sees("tbody", "one ready", "two ready")
	tab.Go(trace)
	tab.Sees(".path", "dropped by NetworkPolicy default/web")
	tab.Sees("[role=alert]", `tickets.kiln.internal named "get"`)
	tab.Open("about:blank")
	l.Kubectl("delete networkpolicy web")
}
