package config

import "regexp"

// Beside is how kiln shares a cluster with another plugin.
type Beside struct {
	// These are what it leaves to others. The default network implies the Services.
	DefaultNetwork, Services, Policies bool
	// CNIFile names its network configuration. It is empty if kiln writes none.
	CNIFile string
	// CNIChain has the types of the plugins that follow kiln in that.
	CNIChain []string
}

func besideSettings() []setting {
	return []setting{
		{
			name: "left-to-others", shape: list, initial: "",
			usage: "controller: with kubeconfig, the `JOBS` of other plugins: default-network, services, policies", apply: parseLeft,
		},
		{
			name: "cni-conf-file", shape: text, initial: "01-kiln.conflist",
			usage: "node: with kubeconfig, the `NAME` of its conflist, such as 90-kiln.conflist, or none", apply: parseCNIFile,
		},
		{
			name: "cni-chain", shape: list, initial: "",
			usage: "node: with kubeconfig, the `TYPES` of the plugins that follow kiln in its conflist", apply: parseCNIChain,
		},
	}
}

func parseLeft(c *Config, jobs []string) error {
	for _, job := range jobs {
		switch job {
		case "default-network":
			c.Beside.DefaultNetwork = true
			c.Beside.Services = true
		case "services":
			c.Beside.Services = true
		case "policies":
			c.Beside.Policies = true
		default:
			return expected("default-network, services or policies", job)
		}
	}
	return nil
}

var (
	conflistName = regexp.MustCompile(`^[0-9]{2}-kiln\.conflist$`)
	pluginType   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)
)

func parseCNIFile(c *Config, v []string) error {
	if v[0] == "none" {
		return nil
	}
	if !conflistName.MatchString(v[0]) {
		return expected("two digits and then -kiln.conflist, or none", v[0])
	}
	c.Beside.CNIFile = v[0]
	return nil
}

func parseCNIChain(c *Config, types []string) error {
	for _, name := range types {
		if !pluginType.MatchString(name) || name == "kiln" || name == "portmap" {
			return expected("a plugin other than kiln and portmap, such as cilium-cni", name)
		}
	}
	c.Beside.CNIChain = types
	return nil
}

func (c *Config) checkBeside(refuseIf func(wrong bool, key, format string, args ...any)) {
	b := c.Beside
	refuseIf((b.Services || b.Policies) && c.Kubeconfig == "", "left-to-others", "it needs kubeconfig")
	refuseIf(len(b.CNIChain) > 0 && (b.CNIFile == "" || b.DefaultNetwork), "cni-chain",
		"it needs kiln's own conflist, which cni-conf-file or left-to-others turns off")
}
