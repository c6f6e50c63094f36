package cobaltcore

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb/jsonrpc"
)

// A refusal is why a condition does not hold. It is zero if that does.
type refusal struct{ reason, message string }

func refuse(reason, format string, args ...any) refusal {
	return refusal{reason, fmt.Sprintf(format, args...)}
}

func (r refusal) isRefused() bool { return r.reason != "" }

type chassisSpec struct {
	CentralRef struct {
		Name string `json:"name"`
	} `json:"centralRef"`
	NodeSelector map[string]string `json:"nodeSelector"`
	Gateway      *struct {
		NodeSelector map[string]string `json:"nodeSelector"`
	} `json:"gateway"`
	BridgeMappings  []mapping `json:"bridgeMappings"`
	EncapType       string    `json:"encapType"`
	ProbeIntervalMs *int      `json:"remoteProbeIntervalMs"`

	Other map[string]jsontext.Value `json:",embed"`
}

const (
	fabricField, targetField = "fabric", "targetClusterRef"
	usualProbeIntervalMs     = 60_000
)

// podFields shape the Pods of CobaltCore's own operator.
var podFields = []string{"controller", "image", "jobs", "ovs", "tolerations", "updateStrategy", "verticalAutoscaling"}

// A class is an OVNChassis as the operator has understood it.
type class struct {
	chassisObject
	spec chassisSpec
	// fault is why the spec cannot be followed. Its Nodes then stay as they are.
	fault refusal
}

func readClass(object chassisObject, hasOwnCentral bool) *class {
	c := &class{chassisObject: object}
	err := json.Unmarshal(object.Spec, &c.spec, json.RejectUnknownMembers(true))
	if err == nil {
		err = c.spec.check()
	}
	switch {
	case err != nil:
		c.fault = refuse("Invalid", "%v; its Nodes stay as they are", err)
	case hasOwnCentral && c.spec.EncapType == "vxlan":
		c.fault = refuse("Unsupported", "spec.encapType vxlan would cut its Nodes off the rest of kiln's central: they stay as they are")
	case c.spec.has(targetField):
		c.fault = refuse("Unsupported", "spec.%s is not supported: install kiln and the OVNChassis in that cluster", targetField)
	}
	return c
}

func (s chassisSpec) has(field string) bool {
	value := s.Other[field]
	return len(value) > 0 && value.Kind() != 'n'
}

var (
	networkName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,255}$`)
	bridgeName  = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}$`)
)

func (s chassisSpec) check() error {
	for _, field := range slices.Sorted(maps.Keys(s.Other)) {
		if field != fabricField && field != targetField && !slices.Contains(podFields, field) {
			return fmt.Errorf("spec.%.60s is no field of an OVNChassis", field)
		}
	}
	switch {
	case s.CentralRef.Name == "":
		return errors.New("spec.centralRef.name is required")
	case len(s.NodeSelector) == 0:
		return errors.New("spec.nodeSelector needs a label")
	case s.Gateway != nil && len(s.Gateway.NodeSelector) == 0:
		return errors.New("spec.gateway.nodeSelector needs a label")
	case !slices.Contains([]string{"", "geneve", "vxlan"}, s.EncapType):
		return fmt.Errorf("spec.encapType is %.40q, and neither geneve nor vxlan", s.EncapType)
	case s.ProbeIntervalMs != nil && (*s.ProbeIntervalMs < 0 || *s.ProbeIntervalMs > 1<<31-1):
		return errors.New("spec.remoteProbeIntervalMs is not from 0 to 2147483647")
	}
	return checkMappings(s.BridgeMappings)
}

func checkMappings(mappings []mapping) error {
	for i, m := range mappings {
		repeats := func(earlier mapping) bool {
			return earlier.PhysicalNetwork == m.PhysicalNetwork || earlier.Bridge == m.Bridge
		}
		switch {
		case !networkName.MatchString(m.PhysicalNetwork):
			return fmt.Errorf("spec.bridgeMappings[%d].physicalNetwork may have only letters, digits, dots, hyphens and underscores", i)
		case !bridgeName.MatchString(m.Bridge):
			return fmt.Errorf("spec.bridgeMappings[%d].bridge is no name of an interface, which has up to 15 characters", i)
		case m.Bridge == integrationBridge:
			return fmt.Errorf("spec.bridgeMappings[%d].bridge is the integration bridge", i)
		case slices.ContainsFunc(mappings[:i], repeats):
			return fmt.Errorf("spec.bridgeMappings[%d] repeats a network or a bridge", i)
		}
	}
	return nil
}

func (c *class) isDeleted() bool { return !c.Metadata.Deleted.IsZero() }

// isHeld means that a deletion waits for its Nodes to leave.
func (c *class) isHeld() bool { return slices.Contains(c.Metadata.Finalizers, finalizer) }

func (c *class) selects(n nodeObject) bool {
	return !c.fault.isRefused() && !c.isDeleted() && matches(c.spec.NodeSelector, n)
}

func matches(selector map[string]string, n nodeObject) bool {
	for key, value := range selector {
		label, has := n.Metadata.Labels[key]
		if !has || label != value {
			return false
		}
	}
	return true
}

func (c *class) ordersFor(n nodeObject, at central) orders {
	return orders{
		Class: c.Metadata.Name, Central: at, Gateway: c.spec.Gateway != nil && matches(c.spec.Gateway.NodeSelector, n),
		BridgeMappings: c.spec.BridgeMappings, EncapType: cmp.Or(c.spec.EncapType, "geneve"),
		ProbeIntervalMs: *cmp.Or(c.spec.ProbeIntervalMs, new(usualProbeIntervalMs)),
	}
}

// readCentral prefers the relay, which is there to spare the Southbound its chassis.
func readCentral(name string, object centralObject) (central, refusal) {
	type database struct {
		Address string `json:"internalDbAddress"`
	}
	var status struct {
		Southbound database `json:"southbound"`
		Northbound database `json:"northbound"`
		Relay      string   `json:"relayAddress"`
		Secret     string   `json:"clientSecretName"`
	}
	if len(object.Status) > 0 {
		err := json.Unmarshal(object.Status, &status)
		if err != nil {
			return central{}, refuse("CentralInvalid", "the status of the OVNCentral %s cannot be read: %v", name, err)
		}
	}
	c := central{
		Name: name, Southbound: cmp.Or(status.Relay, status.Southbound.Address), Northbound: status.Northbound.Address,
		Secret: status.Secret,
	}
	if c.Southbound == "" || c.Northbound == "" || c.Secret == "" {
		return central{}, refuse("CentralNotReady", "the status of the OVNCentral %s lacks an address or clientSecretName", name)
	}
	remotes, err := jsonrpc.ParseRemotes(c.Southbound, c.Northbound)
	if err == nil && slices.ContainsFunc(remotes, func(r jsonrpc.Remote) bool { return !r.TLS() }) {
		err = errors.New("an address is not ssl:HOST:PORT")
	}
	if err != nil {
		return central{}, refuse("CentralInvalid", "in the status of the OVNCentral %s: %v", name, err)
	}
	return c, refusal{}
}
