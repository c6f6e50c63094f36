package hostnet

import (
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// Beyond a namespace's share, the name that it asked for longest ago goes.
	mostNames, mostNameBytes = 256, 12 << 10
	// mostHostBytes is half of what Kubernetes allows a Node's annotations.
	mostHostBytes = 128 << 10
	nameLifetime  = 24 * time.Hour
	// ownerSuffix marks a namespace in the list. No DNS name ends in it.
	ownerSuffix = ":"
)

// askedNames holds when each namespace last asked for each name. A namespace only ever pushes out its own.
type askedNames struct {
	byNamespace map[string]map[string]time.Time
	// size is the length of the list, and refusedAt when a name last found no room in it.
	size      int
	refusedAt time.Time
}

func sizeOf(namespace string, names map[string]time.Time) (size int) {
	for name := range names {
		size += len(name) + 1
	}
	if size > 0 {
		size += len(namespace) + len(ownerSuffix) + 1
	}
	return size
}

// parseAskedNames reads what String wrote. Names without a namespace before them are nobody's, and only expire.
func parseAskedNames(list []string, now time.Time) *askedNames {
	a := &askedNames{byNamespace: map[string]map[string]time.Time{}}
	namespace := ""
	for _, item := range list {
		owner, isOwner := strings.CutSuffix(item, ownerSuffix)
		if isOwner {
			namespace = owner
			continue
		}
		if a.byNamespace[namespace] == nil {
			a.byNamespace[namespace] = map[string]time.Time{}
		}
		a.byNamespace[namespace][item] = now
	}
	a.keep(now, func(string) bool { return true })
	return a
}

func (a *askedNames) String() string {
	var list []string
	for _, namespace := range slices.Sorted(maps.Keys(a.byNamespace)) {
		list = append(list, namespace+ownerSuffix)
		list = append(list, slices.Sorted(maps.Keys(a.byNamespace[namespace]))...)
	}
	return strings.Join(list, ",")
}

func (a *askedNames) note(namespace, name string, now time.Time) {
	names := a.byNamespace[namespace]
	if _, isKnown := names[name]; isKnown {
		names[name] = now
		return
	}
	others := a.size - sizeOf(namespace, names)
	room := min(mostNameBytes, mostHostBytes-others)
	if sizeOf(namespace, map[string]time.Time{name: now}) > room {
		a.refusedAt = now
		return
	}
	if names == nil {
		names = map[string]time.Time{}
		a.byNamespace[namespace] = names
	}
	names[name] = now
	for len(names) > mostNames || sizeOf(namespace, names) > room {
		oldest := name
		for other, at := range names {
			if other != name && (oldest == name || at.Before(names[oldest])) {
				oldest = other
			}
		}
		delete(names, oldest)
	}
	a.size = others + sizeOf(namespace, names)
}

// keep forgets the names that have expired, or are not wanted any more.
func (a *askedNames) keep(now time.Time, isWanted func(name string) bool) {
	a.size = 0
	for namespace, names := range a.byNamespace {
		maps.DeleteFunc(names, func(name string, at time.Time) bool { return now.Sub(at) > nameLifetime || !isWanted(name) })
		a.size += sizeOf(namespace, names)
		if len(names) == 0 {
			delete(a.byNamespace, namespace)
		}
	}
}
