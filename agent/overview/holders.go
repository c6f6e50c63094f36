package overview

import (
	"slices"
	"time"
)

// A Holder is a name for which the cluster has issued a certificate. It may be a program's, and no host's.
type Holder struct {
	Name           string
	CertificateEnd time.Time
	// IsAwaited means that a token has admitted the host, and its kiln has not run.
	IsAwaited bool
}

// AddHolders gives a certificate to each host that has not told its own, and a line to each that is awaited.
func (c *Cluster) AddHolders(holders []Holder) {
	lines := map[string][]int{}
	for i, h := range c.Hosts {
		lines[h.Name] = append(lines[h.Name], i)
	}
	for _, holder := range holders {
		for _, i := range lines[holder.Name] {
			if c.Hosts[i].CertificateEnd.IsZero() {
				c.Hosts[i].CertificateEnd = holder.CertificateEnd
			}
		}
		if holder.IsAwaited && lines[holder.Name] == nil {
			c.Add(Host{
				Name: holder.Name, State: NoChassis, CertificateEnd: holder.CertificateEnd,
				Detail: "it was admitted, and its kiln has not run: finish `kiln join` there, or use `kiln remove`",
			})
		}
	}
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
