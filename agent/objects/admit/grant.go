package admit

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/ether"
)

// A Grant is what the controller has recorded of a Service. It is an IP object, because in
// Kubernetes a tenant can write all that is on the Service itself.
type Grant struct {
	// Held is the external addresses and ports that it has, and keeps against later claims.
	Held      []Entry
	IsTrusted bool
	// Barred is as in Request.
	Barred []netip.Addr
	// HasStrays means that some backends are another tenant's Pods. A host cannot tell which, and so picks no Pod itself.
	HasStrays bool
	BGP       objects.Announcement
	// Vpc is the one that the Service with this UID serves, if any. Both are empty where its own status is safe.
	UID objects.UID
	Vpc string
	// Probed lists the Subnets in which its backends are probed.
	Probed []string
	// AtVips is the ports that it has at the addresses of Vips in VipsVpc, and keeps against later claims.
	AtVips  []Entry
	VipsVpc string
}

// VpcOf returns the one that a Service serves, or nothing.
func (g Grant) VpcOf(s *objects.Service) string {
	if g.UID == s.UID && g.UID != "" {
		return g.Vpc
	}
	return s.Status.Vpc
}

const heldKey, trustedKey, straysKey, uidKey, vpcKey = "held", "trusted", "strays", "uid", "vpc"

const barredKey, probedKey, vipsKey, vipsVpcKey = "barred", "probed", "vips", "vips-vpc"

// Record returns the object for a grant, or nil if there is nothing to record.
func (g Grant) Record(service objects.Key) *objects.IP {
	record := map[string]string{}
	if len(g.Held) > 0 {
		record[heldKey] = FormatEntries(g.Held)
	}
	if len(g.Barred) > 0 {
		record[barredKey] = objects.JoinAddrs(g.Barred)
	}
	if g.UID != "" {
		record[uidKey], record[vpcKey] = string(g.UID), g.Vpc
	}
	if len(g.Probed) > 0 {
		record[probedKey] = strings.Join(g.Probed, ",")
	}
	if len(g.AtVips) > 0 {
		record[vipsKey], record[vipsVpcKey] = FormatEntries(g.AtVips), g.VipsVpc
	}
	if g.IsTrusted {
		record[trustedKey] = "true"
	}
	if g.HasStrays {
		record[straysKey] = "true"
	}
	if len(record) == 0 && g.BGP == objects.NotAnnounced {
		return nil
	}
	// The other IPs are named as ports, and that of a Pod has a dot.
	name := fmt.Sprintf("service-%.8x", sha256.Sum256([]byte(service.Path())))
	return &objects.IP{
		Meta: objects.Meta{Name: name, Labels: map[string]string{objects.EdgeLabel: "true"}},
		Spec: objects.IPSpec{
			PodType: string(objects.KindService), PodName: service.Name, Namespace: service.Namespace, BGP: string(g.BGP), Record: record,
		},
	}
}

// Records is the grants, by Service.
type Records struct {
	Grants *derive.Table[objects.Key, Grant]
	// Annotated has only the few with probes or Vips, so that the rules for those pass over the rest.
	Annotated *derive.Table[objects.Key, Grant]
}

// Grants reads the records, by Service.
func Grants(e *derive.Engine, ips *derive.Table[objects.Key, *objects.IP]) *derive.Table[objects.Key, Grant] {
	return ReadRecords(e, ips).Grants
}

// ReadRecords is Grants for the controller.
func ReadRecords(e *derive.Engine, ips *derive.Table[objects.Key, *objects.IP]) Records {
	annotated := derive.NewCollector[objects.Key, Grant](e, "grant with probes or Vips")
	grants := derive.NewCollector[objects.Key, Grant](e, "Service's grant")
	derive.Each(ips, "Service's grant", func(r *derive.Run, _ objects.Key, ip *objects.IP) {
		if ip.Spec.PodType != string(objects.KindService) {
			return
		}
		g := Grant{IsTrusted: ip.Spec.Record[trustedKey] == "true", BGP: objects.ParseAnnouncement(ip.Spec.BGP)}
		g.HasStrays = ip.Spec.Record[straysKey] == "true"
		g.Held = ParseEntries(ip.Spec.Record[heldKey])
		for _, text := range ether.SplitList(ip.Spec.Record[barredKey]) {
			barred, _ := netip.ParseAddr(text)
			g.Barred = append(g.Barred, barred)
		}
		g.UID, g.Vpc = objects.UID(ip.Spec.Record[uidKey]), ip.Spec.Record[vpcKey]
		if list := ip.Spec.Record[probedKey]; list != "" {
			g.Probed = ether.SplitList(list)
		}
		g.AtVips, g.VipsVpc = ParseEntries(ip.Spec.Record[vipsKey]), ip.Spec.Record[vipsVpcKey]
		key := objects.Key{Kind: objects.KindService, Namespace: ip.Spec.Namespace, Name: ip.Spec.PodName}
		grants.Emit(r, key, g)
		if len(g.Probed)+len(g.AtVips) > 0 {
			annotated.Emit(r, key, g)
		}
	})
	return Records{Grants: derive.Unique(grants), Annotated: derive.Unique(annotated)}
}
