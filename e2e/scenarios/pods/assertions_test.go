package pods

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

const (
	stagedMode = "kiln/mode: staged"
	onlyShop   = "expect: Blocked, exceptFrom: [{namespace: shop}], to: [{namespace: shop, podSelector: {matchLabels: {app: db}}}]"
	onlyWeb    = "podSelector: {matchLabels: {app: db}}, ingress: [{from: [{podSelector: {matchLabels: {app: web}}}]}]"
)

func TestStagingAnAssertionAndASuggestion(t *testing.T) {
	fixture.InBothModes(t, checkStaging)
}

func checkStaging(t *testing.T, l *lab.Lab) {
	base := fixture.Object("Service", "shop/db", "clusterIP: 10.96.0.1, selector: {app: db}, ports: [{port: 5432, targetPort: 80}]") +
		fixture.Object("Assertion", "only-shop", onlyShop)
	policy := fixture.Object("NetworkPolicy", "shop/db", onlyWeb)
	hosts := l.Cluster(base+withAnnotations(policy, stagedMode), "a", "b")
	a, b := hosts[0], hosts[1]
	web, db, stranger := a.Pod("shop/web", "web", ""), b.Pod("shop/db", "db", ""), a.Pod("other/stranger", "", "")
	db.Serve(80)
	db.Serve(81)
	web.Serve(80)
	get := func(what string) func() string { return func() string { return a.Kiln("get " + what) } }

	t.Log("a staged policy drops nothing, and lists what it would have")
	l.Await(func() error {
		web.Hears("tcp 10.96.0.1:5432", sighting(db, web))
		stranger.Hears("tcp 10.96.0.1:5432", sighting(db, stranger))
		return fixture.Lacks(get("networkpolicy shop/db")(), "would have dropped 1 of")
	})
	fixture.ExpectText(t, get("networkpolicy shop/db -o yaml")(), "NOT ENFORCED",
		"from: "+stranger.IPs()[0].String()+" in other", "port: 80")
	fixture.AwaitText(l, get("assertions"), "Broken: it is broken by other/stranger → shop/db")
	fixture.AwaitDiagnosis(l, a, true, "only-shop.*other/stranger")

	t.Log("once in force, it stays so")
	fixture.Publish(hosts, base+policy)
	fixture.AwaitText(l, get("assertions"), "Ready")
	fixture.Publish(hosts, base+withAnnotations(policy, stagedMode))
	fixture.AwaitText(l, get("networkpolicies"), "never lifts")
	stranger.Hears(fixture.At(db.IPs()[0], 80), "silence")

	t.Log("a suggestion allows what was seen, and no more")
	shutOut := time.Now()
	base += withAnnotations(fixture.Object("Namespace", "shop", ""), "kiln/observe: all")
	fixture.Publish(hosts, base+policy)
	var suggested string
	l.Await(func() error {
		web.Hears("tcp 10.96.0.1:5432", sighting(db, web))
		suggested, _ = a.TryKiln("suggest shop --since " + time.Since(shutOut).String())
		return errors.Join(fixture.Lacks(suggested, "name: seen-web"), fixture.Lacks(suggested, "None was missed"))
	})
	fixture.ExpectText(t, suggested, "# Watched shop for")
	db.Hears(fixture.At(web.IPs()[0], 80), sighting(web, db))
	fixture.Publish(hosts, base+"---\n"+suggested)
	fixture.AwaitText(l, get("networkpolicies"), "seen-db", "!shop/db", "!Pending")
	web.Hears(fixture.At(db.IPs()[0], 81), "silence")
	db.Hears(fixture.At(web.IPs()[0], 80), "silence")
	web.Hears("tcp 10.96.0.1:5432", sighting(db, web))
	fixture.AwaitText(l, get("assertions"), "Ready")
}

func (s *kubeSite) checkStagingAndAnAssertion() {
	s.Log("a staged policy has its trial in Kubernetes, whose API server refuses to stage one that is in force")
	const spec = "podSelector: {matchLabels: {app: far}}"
	policy := fixture.Object("NetworkPolicy", "default/tried", spec)
	far := fixture.At(s.far.IPs()[0], 8080)
	s.k.Apply(withAnnotations(policy, stagedMode) +
		fixture.Object("Assertion", "closed", "expect: Blocked, from: [{namespace: default}], to: [{"+spec+"}]"))
	s.lab.Await(func() error {
		s.client.Hears(far, sighting(s.far, s.client))
		return fixture.Lacks(s.k.Kubectl("get networkpolicy tried -o yaml"), `"from":"default/client"`)
	})
	s.k.Await("get assertion closed", "Broken")
	s.k.Apply(policy)
	s.k.Await("get assertion closed", "True")
	out, err := s.k.TryKubectl("", "annotate networkpolicy tried kiln/mode=staged")
	fixture.ExpectText(s, fmt.Sprint(out, err), "never lifts", "kiln-staging")
	s.client.Hears(far, "silence")
	s.k.Kubectl("delete assertion/closed networkpolicy/tried")
	s.client.Hears(far, sighting(s.far, s.client))
}
