package reach

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/objects"
	"kiln/agent/reach/bdd"
	of "kiln/datapath/openflow"
)

// mostNamed is how many of a list a text shows.
const mostNamed = 3

// Shorten names the first few of a list, and counts the rest.
func Shorten(list []string) string {
	if len(list) <= mostNamed+1 {
		return strings.Join(list, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(list[:mostNamed], ", "), len(list)-mostNamed)
}

// A census has the ends of one IP family: by namespace, and those without one by kind.
type census map[class][]*port

type class struct {
	namespace string
	kind      objects.Kind
}

func classOf(p *port) class {
	if p.Namespace != "" {
		return class{namespace: p.Namespace}
	}
	return class{kind: p.Kind}
}

func (w *walk) takeCensus() census {
	if w.census == nil {
		w.census = census{}
		for _, p := range w.sorted {
			if p.isEnd() && slices.ContainsFunc(p.Addresses, w.has) {
				w.census[classOf(p)] = append(w.census[classOf(p)], p)
			}
		}
	}
	return w.census
}

func (w *walk) nameSide(s *side) Ends {
	if s.named != nil {
		return *s.named
	}
	has := map[*port]bool{}
	some := census{}
	for _, m := range s.members {
		if !has[m.port] {
			has[m.port] = true
			some[classOf(m.port)] = append(some[classOf(m.port)], m.port)
		}
	}
	var e Ends
	var texts []string
	all := w.takeCensus()
	classes := slices.SortedFunc(maps.Keys(some), func(a, b class) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.namespace, b.namespace))
	})
	for _, c := range classes {
		if c.namespace != "" && len(some[c]) >= len(all[c]) {
			e.Namespaces = append(e.Namespaces, c.namespace)
		} else {
			e.Names = append(e.Names, w.namesOf(some[c])...)
		}
		if c.namespace == "" {
			texts = append(texts, w.nameKind(c.kind, some[c], all[c])...)
		}
	}
	texts = append(w.namePods(classes, some, has), texts...)
	if s.outside != bdd.Empty {
		var text string
		text, e.Networks, e.whole = w.nameNetworks(s.outside, s.address)
		texts = append(texts, text)
	}
	e.Text = strings.Join(texts, "; ")
	s.named = &e
	return e
}

// whichAddresses says so if Nodes are meant only on join, or only at their other addresses.
func (w *walk) whichAddresses(s *side) string {
	onJoin, elsewhere, hasBoth := false, false, false
	for _, m := range s.members {
		if m.kind != hostPort || !slices.Contains(m.Addresses, m.ip) {
			continue
		}
		own := w.hosts.addresses[m.Name]
		hasBoth = hasBoth || slices.ContainsFunc(own, w.has)
		elsewhere = elsewhere || slices.Contains(own, m.ip)
		onJoin = onJoin || !slices.Contains(own, m.ip)
	}
	switch {
	case !hasBoth || onJoin == elsewhere:
		return ""
	case onJoin:
		return " (Nodes only on join)"
	}
	return " (Nodes not on join)"
}

func (t *topology) namesOf(ports []*port) []string {
	names := make([]string, len(ports))
	for i, p := range ports {
		names[i] = p.String()
		if t.namesakes[names[i]] > 1 {
			names[i] += " (" + p.Port + ")"
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (w *walk) nameKind(kind objects.Kind, some, all []*port) []string {
	if len(some) > 1 && len(some) >= len(all) && kind != KindPort {
		return []string{fmt.Sprintf("all %ss", kind)}
	}
	return []string{Shorten(w.namesOf(some))}
}

// namePods names the ends with a namespace, or else those that are missing if that is shorter.
func (w *walk) namePods(classes []class, some census, has map[*port]bool) []string {
	all := w.takeCensus()
	var present, missing []string
	count, total := 0, 0
	for _, c := range classes {
		if c.namespace != "" {
			count += len(some[c])
			present = append(present, w.nameInNamespace(c.namespace, some[c], all[c])...)
		}
	}
	for c, ports := range all {
		if c.namespace != "" {
			total += len(ports)
		}
	}
	if count == 0 {
		return nil
	} else if len(present) == 1 || count <= mostNamed || 5*count < 4*total {
		return []string{Shorten(present)}
	}
	for c, ports := range all {
		if c.namespace != "" && len(some[c]) < len(ports) {
			lacking := slices.DeleteFunc(slices.Clone(ports), func(p *port) bool { return has[p] })
			missing = append(missing, w.nameInNamespace(c.namespace, lacking, ports)...)
		}
	}
	slices.Sort(missing)
	everyone := "all Pods"
	if w.network.Objects == nil {
		everyone = "all projects' ports"
	}
	switch {
	case len(missing) == 0:
		return []string{everyone}
	case len(missing) < len(present):
		return []string{everyone + " but " + Shorten(missing)}
	}
	return []string{Shorten(present)}
}

func (w *walk) nameInNamespace(namespace string, some, all []*port) []string {
	names := w.namesOf(some)
	switch {
	case len(names) == 1:
		return names
	case len(some) >= len(all):
		return []string{namespace + "/*"}
	}
	if label := w.labelOfOnly(some, all); label != "" {
		return []string{fmt.Sprintf("%s/{%s}", namespace, label)}
	}
	if len(names) > mostNamed && len(all)-len(some) <= len(some)/2 {
		rest := slices.DeleteFunc(slices.Clone(all), func(p *port) bool { return slices.Contains(some, p) })
		return []string{fmt.Sprintf("%s/* (but %s)", namespace, Shorten(w.nameInNamespace(namespace, rest, all)))}
	}
	return names
}

// labelOfOnly returns one that just some of a namespace's ends have, or nothing.
func (w *walk) labelOfOnly(some, all []*port) string {
	first := w.labelsOf(some[0])
	for _, key := range slices.SortedFunc(maps.Keys(first), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }) {
		lacks := func(p *port) bool {
			value, exists := w.labelsOf(p)[key]
			return !exists || value != first[key]
		}
		if !slices.ContainsFunc(some, lacks) && len(slices.DeleteFunc(slices.Clone(all), lacks)) == len(some) {
			return key + "=" + first[key]
		}
	}
	return ""
}

func (t *topology) labelsOf(p *port) map[string]string {
	if p.labels == nil && t.network.Objects != nil {
		p.labels = map[string]string{}
		if object := t.network.Objects.Get(objects.Key{Kind: p.Kind, Namespace: p.Namespace, Name: p.Name}); object != nil {
			maps.Copy(p.labels, object.Metadata().Labels)
		}
	}
	return p.labels
}

// String describes the connections in a line, without the reason.
func (g Group) String() string {
	ports := Shorten(g.Ports)
	if g.Except && len(g.Ports) == 0 {
		ports = "all ports"
	} else if g.isForHosts {
		ports = "all their own ports"
	} else if g.Except {
		ports = "all but " + ports
	}
	if len(g.SourcePorts) > 0 {
		ports += " from ports " + Shorten(g.SourcePorts)
	}
	text := fmt.Sprintf("%s → %s  %s", g.From.Text, g.To.Text, ports)
	if len(g.Via) > 0 {
		text += ", by " + Shorten(g.Via)
	}
	return text
}

func (c Connection) String() string {
	name := func(e End, ip netip.Addr) string {
		if e.Kind == KindOutside {
			return ip.String()
		}
		return e.String()
	}
	text := name(c.From, c.Source.Addr()) + " → " + name(c.To, c.Dialled.Addr())
	switch {
	case hasPorts(c.Protocol):
		text += fmt.Sprintf(":%d %v", c.Dialled.Port(), of.Protocol(c.Protocol))
	case isICMP(c.Protocol):
		text += fmt.Sprintf(" icmp/%d", c.Dialled.Port())
	default:
		text += fmt.Sprint(" protocol ", c.Protocol)
	}
	if c.To.Kind != KindOutside && !slices.Contains(c.To.Addresses, c.Dialled.Addr()) {
		text += fmt.Sprint(" at ", c.Dialled.Addr())
	} else if c.To.Kind != KindOutside && c.Dialled.Addr().Is6() {
		text += " in IPv6"
	}
	return text
}
