package judge_test

import (
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
)

// Each of these could be read in part, as a Deny that leaves port 80 open.
func TestADenyLosesNoneOfItsPortsInSilence(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		populate(c)
		const (
			tcp22 = "tcp: {destinationPort: {number: 22}}"
			web   = "{start: 80, end: 81}"
		)
		key := objects.KindClusterPolicy.Named("deny")
		deny := func(ports string) {
			c.Apply(object(key.Kind, key.Path(), "tier: Admin, "+toWeb+"ingress: [{action: Deny, "+strangers+", "+ports+"}]"))
		}
		for ports, cause := range map[string]string{
			"protocols: [{" + tcp22 + ", udp: {}}]":                                           "only one of tcp, udp",
			"protocols: [{" + tcp22 + ", destinationNamedPort: http}]":                        "only one of tcp, udp",
			"protocols: [{tcp: {destinationPort: {number: 80, range: {start: 1, end: 22}}}}]": "only one of number and range",
			"ports: [{portNumber: {port: 22}, portRange: " + web + "}]":                       "only one of portNumber",
			"ports: [{portNumber: {port: 22}, namedPort: http}]":                              "only one of portNumber",
			"ports: [{portRange: {port: 22, start: 80, end: 81}}]":                            "only one of a port and a range",
			"protocols: []": "empty list",
			"ports: []":     "empty list",
		} {
			deny(ports)
			expect(t, c.Ready(key), "Invalid", cause)
			c.Blocks("far/stranger", "ns/web")
			c.Allows("far/stranger", "far/web")
			c.Delete(key)
		}

		t.Log("with an item for each, all count")
		deny("protocols: [{" + tcp22 + "}, {tcp: {destinationPort: {range: " + web + "}}}]")
		expect(t, c.Ready(key), "Ready")
		for port, passes := range map[uint16]bool{22: false, 80: false, 81: false, 82: true} {
			c.Expect(judge.Packet{From: "far/stranger", To: "ns/web", Port: port}, passes)
		}
	})
}
