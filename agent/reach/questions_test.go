package reach

import (
	"fmt"
	"testing"
)

func TestPortsAreReadAsUsersWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"80": "[{6 80 80} {17 80 80} {132 80 80}]", " TCP/8000-8999": "[{6 8000 8999}]", "udp": "[{17 1 65535}]",
		"icmp": "[{1 0 255} {58 0 255}]", "icmp/8": "[{1 8 8} {58 8 8}]",
		"": "[]", "0": "[]", "tcp/": "[]", "tcp/9-8": "[]", "http": "[]", "gre/1": "[]", "icmp/256": "[]", "65536": "[]",
	} {
		got, err := ParsePorts([]string{text})
		if fmt.Sprint(got) != want || (err != nil) != (want == "[]") {
			t.Errorf("%q: expected %s, got %v, %v", text, want, got, err)
		}
	}
}

func FuzzParsePorts(f *testing.F) {
	f.Add("tcp/80-90")
	f.Fuzz(func(t *testing.T, text string) {
		ranges, _ := ParsePorts([]string{text})
		for _, r := range ranges {
			if r.First > r.Last || r.Protocol == 0 {
				t.Errorf("%q gives %v", text, r)
			}
		}
	})
}
