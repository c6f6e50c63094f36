package objects

import (
	"fmt"
	"net/netip"
)

const KindConfigMap Kind = "ConfigMap"

// DNSConfig is the one ConfigMap that kiln reads.
var DNSConfig = Key{Kind: KindConfigMap, Namespace: "kube-system", Name: "vpc-dns-config"}

var _ = define(Descriptor[*ConfigMap]{
	Kind: KindConfigMap, Versions: v1, Plural: "configmaps", Namespaced: true, Declarable: true, Only: DNSConfig,
	New:     func() *ConfigMap { return new(ConfigMap) },
	Columns: []Column[*ConfigMap]{nameColumn[*ConfigMap](), sourceColumn[*ConfigMap]()},
})

// ConfigMap has Kube-OVN's settings for all VpcDns objects.
type ConfigMap struct {
	Meta `json:"metadata"`
	Spec ConfigMapData `json:"spec"`
	plainObject
}

// ConfigMapData is the members that stand in the place of a spec.
type ConfigMapData struct {
	Data map[string]string `json:"data,omitempty"`
}

// Key implements Object.
func (c *ConfigMap) Key() Key { return Key{KindConfigMap, c.Namespace, c.Name} }

// MarshalJSON implements Object.
func (c *ConfigMap) MarshalJSON() ([]byte, error) {
	type plain ConfigMap
	return marshalObject(KindConfigMap, (*plain)(c))
}

// Validate implements Object.
func (c *ConfigMap) Validate() []FieldError {
	var errs fieldErrors
	if c.Key() != DNSConfig {
		errs.add("metadata.name", fmt.Errorf("kiln reads only the %v", DNSConfig))
	}
	_, err := c.DNSAddresses()
	errs.add("data.coredns-vip", err)
	return errs
}

// DNSAddresses returns those of coredns-vip.
func (c *ConfigMap) DNSAddresses() ([]netip.Addr, error) {
	text := c.Spec.Data["coredns-vip"]
	for _, item := range splitList(text) {
		if err := checkUnicast(item); err != nil {
			return nil, err
		}
	}
	return parseAddrs(text)
}

// DisablesDNS reports whether the operator has turned all VpcDns objects off.
func (c *ConfigMap) DisablesDNS() bool { return c.Spec.Data["enable-vpc-dns"] == "false" }
