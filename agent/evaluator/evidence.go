package evaluator

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"net/netip"
	"slices"
	"time"

	"kiln/agent/objects"
	"kiln/agent/observe"
	"kiln/agent/plan"
	"kiln/agent/reach"
	"kiln/agent/suggest"
)

const (
	mostRecords    = 5000
	mostStandIns   = 64
	gatherPatience = 30 * time.Second
)

// evidence is the allowed connections that the hosts have recorded for a namespace, or for all.
type evidence struct {
	namespace string
	records   []observe.Record
	hosts     int
	// lastStart is when the last host began to record.
	lastStart time.Time
	// caveats have no counts and no names: they would change with each turn, and a tenant reads them.
	caveats []string
	// aliases has the stand-in of each Pod that has gone.
	aliases map[objects.Key]objects.Key
}

func gather(ctx context.Context, ask observe.Gatherer, namespace string) evidence {
	ctx, cancel := context.WithTimeout(ctx, gatherPatience)
	defer cancel()
	q := observe.Query{Filter: observe.Filter{Verdict: observe.Allowed}, Limit: mostRecords}
	if namespace != "" {
		q.Namespaces = []string{namespace}
	}
	report, err := ask(ctx, q)
	seen := evidence{namespace: namespace, records: report.Records, hosts: len(report.Hosts) + len(report.Silent)}
	slices.SortStableFunc(seen.records, func(a, b observe.Record) int { return a.First.Compare(b.First) })
	for _, h := range report.Hosts {
		if h.Since.After(seen.lastStart) {
			seen.lastStart = h.Since
		}
	}
	add := func(applies bool, caveat string) {
		if applies {
			seen.caveats = append(seen.caveats, caveat)
		}
	}
	add(err != nil, "the hosts cannot be asked for their records")
	add(len(report.Silent) > 0, "some hosts have not answered")
	add(slices.ContainsFunc(report.Hosts, func(h observe.Host) bool { return h.Scope == observe.Off }), "some hosts record nothing")
	add(report.Missed.Allowed+report.Missed.EvictedAllowed > 0, "some hosts have missed connections, or forgotten old ones")
	add(report.Omitted > 0, fmt.Sprintf("only the newest %d records were tried", mostRecords))
	return seen
}

// warn adds a caveat to this copy alone.
func (seen *evidence) warn(caveat string) { seen.caveats = append(slices.Clip(seen.caveats), caveat) }

// digest stays the same while the same connections are only made again.
func (seen evidence) digest() uint64 {
	texts := slices.Clone(seen.caveats)
	for _, r := range seen.records {
		texts = append(texts, fmt.Sprint(r.From, " ", r.From.Address.Is4(), " ", r.To, " ", r.To.Port, " ", r.Protocol))
	}
	slices.Sort(texts)
	hash := fnv.New64a()
	for _, text := range slices.Compact(texts) {
		hash.Write([]byte(text + "\n"))
	}
	return hash.Sum64()
}

func objectOf(e observe.End) objects.Key {
	return objects.Key{Kind: objects.Kind(e.Kind), Namespace: e.Namespace, Name: e.Name}
}

// standIns returns Pods for those that have gone since they were seen, such as a Job's: one for each set of labels.
func (seen *evidence) standIns(all objects.Snapshot) (pods []objects.Object) {
	gone := map[objects.Key]observe.End{}
	for _, r := range seen.records {
		for _, end := range []observe.End{r.From, r.To} {
			if key := objectOf(end); key.Kind == objects.KindPod {
				gone[key] = end
			}
		}
	}
	maps.DeleteFunc(gone, func(key objects.Key, _ observe.End) bool { return all.Get(key) != nil })
	if len(gone) == 0 {
		return nil
	}
	nodes := all.List(objects.KindNode)
	seen.aliases = map[objects.Key]objects.Key{}
	byLabels := map[string]objects.Key{}
	for _, key := range slices.SortedFunc(maps.Keys(gone), objects.Key.Compare) {
		end := gone[key]
		likeness := key.Namespace + objects.TextOf(suggest.StableLabels(end.Labels))
		if _, exists := byLabels[likeness]; !exists && len(pods) < mostStandIns && len(nodes) > 0 {
			pod := &objects.Pod{Meta: objects.Meta{Namespace: key.Namespace, Name: key.Name, Labels: end.Labels}}
			pod.Spec.NodeName = nodes[0].Key().Name
			if all.Get(objects.KindNode.Named(end.Host)) != nil {
				pod.Spec.NodeName = end.Host
			}
			pods = append(pods, pod)
			byLabels[likeness] = key
		}
		seen.aliases[key] = byLabels[likeness]
	}
	return pods
}

// A connection is a record, as a packet of the model and as a line of a status.
type connection struct {
	reach.Connection
	sighting objects.Sighting
}

// connectionsIn finds the records' ends by name, as a Pod may have another address by now.
func (seen *evidence) connectionsIn(analysis *reach.Analysis) (list []connection) {
	ends := map[objects.Key][]reach.End{}
	for _, e := range analysis.Ends() {
		key := objects.Key{Kind: e.Kind, Namespace: e.Namespace, Name: e.Name}
		ends[key] = append(ends[key], e)
	}
	hasLost := false
	for _, r := range seen.records {
		c, isIP := plan.ConnectionOf(r, r.To)
		from, source, hasFrom := seen.find(ends, r.From)
		to, destination, hasTo := seen.find(ends, r.To)
		hasLost = hasLost || !hasFrom || !hasTo
		if !isIP || !hasFrom || !hasTo {
			continue
		}
		c.From, c.Source = from, netip.AddrPortFrom(source, 0)
		c.To, c.Dialled = to, netip.AddrPortFrom(destination, c.Dialled.Port())
		list = append(list, connection{
			Connection: c,
			sighting: objects.Sighting{
				From: seen.name(r.From), To: seen.name(r.To), FromAddress: r.From.Address.String(), ToAddress: r.To.Address.String(),
				Protocol: r.Protocol, Port: r.To.Port, FirstSeen: r.First.UTC().Truncate(time.Second),
			},
		})
	}
	if hasLost {
		seen.warn("some connections were not tried, as an end of theirs has gone")
	}
	return list
}

// find takes the interface that has the recorded address, or else any of its family.
func (seen *evidence) find(ends map[objects.Key][]reach.End, e observe.End) (_ reach.End, _ netip.Addr, isFound bool) {
	if e.Name == "" || e.Kind == string(objects.KindService) || e.Kind == observe.KindBalancer {
		return reach.End{Kind: reach.KindOutside}, e.Address, true
	}
	interfaces := ends[cmp.Or(seen.aliases[objectOf(e)], objectOf(e))]
	for _, end := range interfaces {
		// A Node sends and takes packets at addresses that are not its port's, and so does the holder of a Vip.
		if slices.Contains(end.Addresses, e.Address) || e.IsVirtual {
			return end, e.Address, true
		}
	}
	if e.Kind == string(objects.KindNode) {
		return reach.End{Kind: reach.KindOutside}, e.Address, true
	}
	for _, end := range interfaces {
		for _, ip := range end.Addresses {
			if ip.Is4() == e.Address.Is4() {
				return end, ip, true
			}
		}
	}
	return reach.End{}, netip.Addr{}, false
}

// name gives a tenant no more of another's Pod than the namespace, which a rule for it needs.
func (seen *evidence) name(e observe.End) string {
	switch {
	case seen.namespace == "" || e.Namespace == seen.namespace:
		return e.String()
	case e.Namespace != "":
		return fmt.Sprintf("%v in %s", e.Address, e.Namespace)
	}
	return e.Address.String()
}
