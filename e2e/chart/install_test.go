package chart

import "testing"

const (
	webService = `{apiVersion: v1, kind: Service, metadata: {name: web},
 spec: {clusterIP: 10.96.0.80, selector: {app: web}, ports: [{port: 80}]}}`
	onlyClient = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: web},
 spec: {podSelector: {matchLabels: {app: web}}, ingress: [{from: [{podSelector: {matchLabels: {app: client}}}]}]}}`
)

func TestTheChartGivesAClusterItsNetwork(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		c := newCluster(t, "one", "two")
		c.InstallChart("mode=" + mode)
		c.awaitNodes()
		web := c.startPod("web", "one")
		c.startPod("client", "two")
		c.startPod("stranger", "two")
		c.Apply(webService)
		c.reaches("stranger", "10.96.0.80", "web")
		c.Apply(onlyClient)
		c.cannotReach("stranger", web)
		c.reaches("client", web, "web")
		c.awaitHealth("node", "one")
		c.awaitHealth("node", "two")
		c.awaitHealth(map[string]string{"central": "central", "zones": "manager"}[mode], "")
	})
}
