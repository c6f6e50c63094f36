package attach

import (
	"fmt"

	"kiln/datapath/host"
)

// A limiter keeps Pods from sending packets that would have to be fragmented once they are encrypted.
// Those arrive all the same, so a Pod may run for a moment without its limit.
type limiter struct {
	// applied holds the limit of each interface that has had one.
	applied map[limitedLink]routeLimit
}

// A limitedLink tells an interface from an earlier one of the same name.
type limitedLink struct{ name, version string }

type routeLimit struct {
	mtu int
	// namespace is where the Pod's was found.
	namespace string
}

func (l *limiter) apply(h Host, links []podLink, found troubles) {
	mtu := 0
	if h.IsEncrypted {
		mtu = h.UnfragmentedMTU()
	}
	before := l.applied
	l.applied = map[limitedLink]routeLimit{}
	for _, link := range links {
		key := limitedLink{name: link.Name, version: link.ExternalIDs[versionKey]}
		limit := before[key]
		if limit.mtu != mtu && link.ExternalIDs[physicalKey] == "" && isInstalled(link.Interface) {
			err := limit.change(link.Name, mtu)
			if err != nil {
				found.add(link.owner(), fmt.Errorf("the MTU of its routes does not follow the encryption of tunnels: %w", err))
			}
		}
		if limit.mtu != 0 {
			l.applied[key] = limit
		}
	}
}

func (l *routeLimit) change(veth string, mtu int) error {
	namespace, err := host.OpenPeerNamespace(veth, l.namespace)
	if err != nil {
		// It is a machine's tap or a card's function, or its Pod is going. There are no routes to set, now or later.
		l.mtu = mtu
		return nil
	}
	defer namespace.Close()
	err = host.LimitRoutes(veth, namespace, l.mtu, mtu)
	if err == nil {
		*l = routeLimit{mtu: mtu, namespace: namespace.Name()}
	}
	return err
}
