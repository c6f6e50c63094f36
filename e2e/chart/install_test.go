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
		g := c.openGuide("kubernetes.md").With("helm install", "helm install --set mode="+mode)
		g.Skip("make image")
		g.Skip("skopeo")
		// Helm counts the Nodes.
		for name := range c.nodes {
			c.Await("get nodes -o name", "node/"+name)
		}
		g.Follow("1. Build the image", "2. Install the chart", "3. Start a server and two clients")
		g.Follow("4. Close it with a policy", "5. Ask kiln")
		web := c.Kubectl("get pod web -o jsonpath={.status.podIP}")
		c.cannotReach("stranger", web)
		c.reaches("client", web, "hello")
		c.awaitHealth("node", "one")
		c.awaitHealth("node", "two")
		c.awaitHealth(map[string]string{"central": "central", "zones": "manager"}[mode], "")
	})
}
