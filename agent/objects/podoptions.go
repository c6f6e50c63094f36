package objects

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
)

// PodRoute is a route in a Pod. Without a gateway, the destination is on the link.
type PodRoute struct {
	To  netip.Prefix
	Via netip.Addr
}

// Routes returns the extra routes that the Pod's annotation asks for.
func (p *Pod) Routes() ([]PodRoute, error) {
	return ParseRoutes(AnnotationRoutes, p.Annotations[AnnotationRoutes])
}

// ParseRoutes reads a list in JSON. Its errors name the place that the text is from.
func ParseRoutes(place, text string) (routes []PodRoute, err error) {
	var list []struct {
		Dst string `json:"dst"`
		Gw  string `json:"gw"`
	}
	if text != "" && json.Unmarshal([]byte(text), &list, json.RejectUnknownMembers(true)) != nil {
		return nil, fmt.Errorf(`%s is not like [{"dst": "10.0.0.0/8", "gw": "10.16.0.254"}]`, place)
	}
	for _, entry := range list {
		var route PodRoute
		if entry.Gw != "" {
			route.Via, err = parseAddr(entry.Gw)
		}
		route.To = netip.PrefixFrom(route.Via, 0).Masked()
		if err == nil && (entry.Dst != "" || entry.Gw == "") {
			route.To, err = parseDestination(entry.Dst)
		}
		if err == nil && route.Via.IsValid() && route.Via.Is4() != route.To.Addr().Is4() {
			err = fmt.Errorf("%v and %v are of different IP families", route.To, route.Via)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", place, err)
		}
		routes = append(routes, route)
	}
	return routes, nil
}

// Bandwidth is a limit in kbit/s, and a burst in kbit. The zero value is no limit.
type Bandwidth struct{ Rate, Burst int64 }

// Bandwidth returns the limit that the annotations set in a direction.
func (m *Meta) Bandwidth(direction Direction) (b Bandwidth, err error) {
	for i, into := range []*int64{&b.Rate, &b.Burst} {
		key := annotationPrefix + strings.ToLower(string(direction)) + []string{"_rate", "_burst"}[i]
		if text := strings.TrimSpace(m.Annotations[key]); text != "" {
			megabits, err := strconv.ParseUint(text, 10, 22)
			if err != nil {
				return Bandwidth{}, fmt.Errorf("%s: %q is not a whole number of Mbit", key, text)
			}
			*into = 1000 * int64(megabits)
		}
	}
	standard, err := m.standardRate(direction)
	if err != nil {
		return Bandwidth{}, err
	}
	if standard > 0 && (b.Rate == 0 || standard < b.Rate) {
		b.Rate = standard
	}
	if b.Burst == 0 && b.Rate > 0 {
		b.Burst = UsualBurst(b.Rate)
	}
	return b, nil
}

// UsualBurst is at least that of 1 Mbit/s, or a packet that the sender has not segmented would never pass.
func UsualBurst(rate int64) int64 { return max(rate, 1000) * 8 / 10 }

// Kubernetes' own limits for a Pod, in bit/s.
const (
	AnnotationIngressBandwidth = "kubernetes.io/ingress-bandwidth"
	AnnotationEgressBandwidth  = "kubernetes.io/egress-bandwidth"
)

var quantityUnits = map[string]float64{
	"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40, "Pi": 1 << 50,
}

// standardRate returns one of those in kbit/s, or 0. Its range is the kubelet's.
func (m *Meta) standardRate(direction Direction) (int64, error) {
	key := AnnotationIngressBandwidth
	if direction == Egress {
		key = AnnotationEgressBandwidth
	}
	text := strings.TrimSpace(m.Annotations[key])
	if text == "" || m.Namespace == "" {
		return 0, nil
	}
	number := strings.TrimRightFunc(text, unicode.IsLetter)
	value, err := strconv.ParseFloat(number, 64)
	bits := value * quantityUnits[text[len(number):]]
	if err != nil || bits < 1e3 || bits > 1e15 {
		return 0, fmt.Errorf("%s: %.40q is not a rate from 1k to 1P, such as 10M", key, text)
	}
	return int64(min(math.Round(bits/1000), math.MaxUint32)), nil
}

var bandwidthAnnotations = []string{
	annotationPrefix + "ingress_rate", annotationPrefix + "ingress_burst", annotationPrefix + "egress_rate",
	annotationPrefix + "egress_burst",
}

// Ordinal returns the StatefulSet that owns the Pod, if any, and the Pod's number in it.
func (p *Pod) Ordinal() (set string, ordinal int) {
	set = p.Annotations[AnnotationStatefulSet]
	ordinal, err := strconv.Atoi(strings.TrimPrefix(p.Name, set+"-"))
	if err != nil || ordinal < 0 {
		return "", 0
	}
	return set, ordinal
}

// ParsePool reads the annotation ip_pool, which has the names of IPPools, or else a choice of addresses.
func ParsePool(text string) (pools []string, choices [][]netip.Addr, err error) {
	items := splitList(strings.ReplaceAll(text, ";", ","))
	if len(validAddrs(items)) == 0 {
		return items, nil, nil
	}
	if strings.Contains(text, ";") {
		items = slices.DeleteFunc(strings.Split(text, ";"), func(item string) bool { return strings.TrimSpace(item) == "" })
	} else if pair, err := parseAddrs(text); err == nil {
		return nil, [][]netip.Addr{pair}, nil
	}
	for _, item := range items {
		ips, err := parseAddrs(item)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", AnnotationIPPool, err)
		}
		choices = append(choices, ips)
	}
	return nil, choices, nil
}

// RouterGuardOption keeps a logical port that has port_security from sending IPv6 router advertisements and redirects.
const RouterGuardOption = "kiln-ra-guard"
