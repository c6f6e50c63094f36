package vpcprobe

import (
	"net/netip"
	"os"

	"github.com/go-json-experiment/json"

	"kiln/agent/objects"
)

// The host remembers its targets, or a restart without the API server would have the kubelet kill healthy Pods.

type remembered struct {
	At     netip.AddrPort  `json:"at"`
	Pod    objects.Key     `json:"pod"`
	Port   string          `json:"port"`
	Probes []objects.Probe `json:"probes"`
}

func remember(path string, targets map[netip.AddrPort]target) error {
	var list []remembered
	for at, t := range targets {
		for _, s := range t {
			list = append(list, remembered{At: at, Pod: s.pod.key, Port: s.pod.port, Probes: s.probes})
		}
	}
	text, err := json.Marshal(list)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", text, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// recall returns nothing for a file that cannot be read: the objects will tell.
func recall(path string) map[netip.AddrPort]target {
	targets := map[netip.AddrPort]target{}
	var list []remembered
	text, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(text, &list) != nil {
		return targets
	}
	for _, each := range list {
		targets[each.At] = append(targets[each.At], subject{pod{each.Pod, each.Port}, each.Probes})
	}
	return targets
}
