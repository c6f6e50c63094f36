package cni

import (
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"io"
	"net/netip"
	"testing"

	"github.com/containernetworking/cni/pkg/skel"
)

// FuzzInput goes from what a runtime passes to what it is told, with a fixed answer in place of the agent's.
func FuzzInput(f *testing.F) {
	const previous = `"prevResult": {"interfaces": [{"name": "lo"}], "ips": [{"version": "4", "interface": 0, "address": ` +
		`"10.0.0.2/24"}], "routes": [{"dst": "::/0"}]}`
	f.Add(`{"cniVersion": "0.4.0", "name": "n", "type": "kiln", "subnet": "blue", "dns": {"search": ["a"]}, `+previous+`}`,
		"K8S_POD_NAME=a;IP=10.0.0.2, FD00::2;MAC=02:00:00:00:00:01")
	f.Add(`{"cniVersion": "1.1.0", "type": "macvlan", "ipam": {"type": "kiln", "provider": "p"}, "runtimeConfig": {"ips": `+
		`["10.0.0.2/24"], "deviceID": "0"}, `+previous+`}`, "")
	f.Add(`{"cniVersion": "1.0.0", "args": {"cni": {"labels": [{"key": "a", "value": "b"}], "annotations": {"a": "b"}}}, `+
		`"cni.dev/valid-attachments": [{"containerID": "c"}]}`, ";=")
	f.Add(`{"cniVersion": "1.0.0", "prevResult": {"ips": [null]}}`, "")
	f.Add(`{"cniVersion": "0.3.1", "prevResult": {"Routes": [null], "interfaces": [null]}}`, "")
	link := &Link{Addresses: []Address{{netip.MustParsePrefix("10.0.0.2/24"), netip.MustParseAddr("10.0.0.1")}}}
	f.Fuzz(func(t *testing.T, config, cniArgs string) {
		p, args := new(plugin), &skel.CmdArgs{StdinData: []byte(config), Args: cniArgs}
		request, err := p.read(Add, args)
		if err != nil {
			return
		}
		if text, err := json.Marshal(request); err != nil || json.Unmarshal(text, new(Request)) != nil {
			t.Errorf("the agent could not read %s: %v", text, err)
		}
		_ = p.checkResult(link)
		if result, err := p.resultOf(args, link); err == nil {
			if converted, err := result.GetAsVersion(p.config.CNIVersion); err == nil {
				_ = converted.PrintTo(io.Discard)
			}
		}
	})
}

func TestOnlyAPodOfKubernetesEndsWithoutTheAgent(t *testing.T) {
	config := fmt.Appendf(nil, `{"cniVersion": "1.0.0", "name": "kiln", "type": "kiln", "socket": %q}`, t.TempDir()+"/kiln.sock")
	for args, succeeds := range map[string]bool{"K8S_POD_NAME=a;K8S_POD_UID=1": true, "K8S_POD_NAME=a": false} {
		err := new(plugin).run(Del, &skel.CmdArgs{ContainerID: "c", IfName: "eth0", Args: args, StdinData: config})
		if (err == nil) != succeeds {
			t.Errorf("DEL with %s: %v", args, err)
		}
	}
}
