package config

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
)

// Interconnect is the file that joins this cluster to others.
type Interconnect struct {
	Name string `yaml:"name"`
	// Gateways are Nodes, the preferred first.
	Gateways []string `yaml:"gateways"`
	Peers    []Peer   `yaml:"peers"`
}

// Peer is another cluster.
type Peer struct {
	Name string `yaml:"name"`
	// Listen is where this host serves it, and Addresses where its controller hosts serve this cluster.
	Listen    string   `yaml:"listen"`
	Addresses []string `yaml:"addresses"`
	// CA is the file of its authority.
	CA    string `yaml:"ca"`
	Links []Link `yaml:"links"`
}

// Link joins a Vpc to the one that the peer gives the same ID.
type Link struct {
	ID  int    `yaml:"id"`
	Vpc string `yaml:"vpc"`
}

const mostLinks = 1000

// HasLink reports whether the peer has one with the id.
func (p Peer) HasLink(id int) bool {
	return slices.ContainsFunc(p.Links, func(l Link) bool { return l.ID == id })
}

var clusterName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*$`)

func parseInterconnect(c *Config, v []string) error {
	f := file{path: v[0]}
	if err := f.read(); err != nil {
		return err
	}
	if err := f.decodeYAML(&c.Interconnect); err != nil {
		return err
	}
	if err := c.Interconnect.check(); err != nil {
		return fmt.Errorf("%s: %w", v[0], err)
	}
	return nil
}

func (i Interconnect) check() error {
	if !clusterName.MatchString(i.Name) || len(i.Gateways) == 0 || len(i.Peers) == 0 {
		return errors.New("expected a name in lower case, gateways and peers")
	}
	names := []string{i.Name}
	ids := []int(nil)
	for _, p := range i.Peers {
		if !clusterName.MatchString(p.Name) || slices.Contains(names, p.Name) {
			return expected("a peer's name in lower case that no other cluster has", p.Name)
		}
		names = append(names, p.Name)
		if p.CA == "" || len(p.Addresses) == 0 || len(p.Links) == 0 {
			return fmt.Errorf("the peer %s needs ca, addresses and links", p.Name)
		}
		for _, address := range append([]string{p.Listen}, p.Addresses...) {
			if _, _, err := net.SplitHostPort(address); err != nil {
				return expected("HOST:PORT in listen and addresses of the peer "+p.Name, address)
			}
		}
		for _, l := range p.Links {
			if l.ID < 1 || l.ID > mostLinks || slices.Contains(ids, l.ID) || l.Vpc == "" {
				return fmt.Errorf("each link of the peer %s needs a vpc, and an id from 1 to %d that no other link has", p.Name, mostLinks)
			}
			ids = append(ids, l.ID)
		}
	}
	return nil
}
