package overview

import (
	"slices"
	"time"
)

// A Holder is a name for which the cluster has issued a certificate. It may be a program's, and no host's.
type Holder struct {
	Name           string
	CertificateEnd time.Time
	// IsHost means that a token has admitted it, or that a kiln has run with the certificate.
	IsHost    bool
	IsCentral bool
	// Lapse, if the certificate is no longer good, says why, and how the host gets back.
	Lapse string
}

// AddHolders gives a certificate to each host that has not told its own, and a line to each host that is known in no other way.
func (c *Cluster) AddHolders(holders []Holder) {
	lines := map[string][]int{}
	for i, h := range c.Hosts {
		lines[h.Name] = append(lines[h.Name], i)
		lines[h.Chassis] = append(lines[h.Chassis], i)
	}
	for _, holder := range holders {
		for _, i := range lines[holder.Name] {
			if c.Hosts[i].CertificateEnd.IsZero() {
				c.Hosts[i].CertificateEnd = holder.CertificateEnd
			}
			if c.Hosts[i].State == Silent && holder.Lapse != "" {
				c.Hosts[i].Detail = holder.Lapse
			}
		}
		if holder.IsHost && lines[holder.Name] == nil {
			c.Add(holder.line())
		}
	}
}

func (holder Holder) line() Host {
	h := Host{Name: holder.Name, State: Unasked, CertificateEnd: holder.CertificateEnd}
	if holder.IsCentral {
		h.Detail = "it has a central certificate, but is no Raft member and has not been heard"
		return h
	}
	h.State = NoChassis
	h.Detail = "it has a certificate and no chassis: kiln has not started there, or chassis-selector leaves it out"
	return h
}

// AddMember gives a line to a central host that has none, as a worker hears of no Raft member.
func (c *Cluster) AddMember(name string) {
	isMember := func(h Host) bool { return h.Name == name && !h.Zone && slices.Contains(h.Roles, "db") }
	if slices.ContainsFunc(c.Hosts, isMember) {
		return
	}
	at := slices.IndexFunc(c.Hosts, func(h Host) bool { return h.Name == name && h.State == Unasked && !h.Zone })
	if at >= 0 {
		c.Hosts[at].Roles = slices.Insert(c.Hosts[at].Roles, 0, "db")
	} else {
		c.Add(Host{Name: name, State: Unasked, Roles: []string{"db"}})
	}
}
