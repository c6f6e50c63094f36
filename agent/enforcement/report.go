package enforcement

import (
	"cmp"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"maps"
	"slices"

	"kiln/agent/health"
)

// A Report is what one host, or northd, says of itself.
type Report struct {
	// RollCall is the last one that it has heard.
	RollCall string `json:"rollCall,omitempty"`
	// Obstacle is why it takes no changes.
	Obstacle string `json:"obstacle,omitempty"`
	// Silent names the Nodes that do not answer its witness.
	Silent []string `json:"silent,omitempty"`
	Faults []Fault  `json:"faults,omitempty"`
	// HasOwnFaults means that a zone has some that are no object's, so that `kiln diagnose` must ask it.
	HasOwnFaults bool `json:"hasOwnFaults,omitempty"`
	// Version and Roles are for readers that may not ask the host. They change only at a start.
	Version string   `json:"version,omitempty"`
	Roles   []string `json:"roles,omitempty"`
}

// A Fault is one cause, and all that it keeps from being in force.
type Fault struct {
	Cause    string `json:"cause"`
	Subjects []Ref  `json:"subjects"`
}

const (
	longestReport = 512 << 10
	longestCause  = 300
	mostCauses    = 32
	mostSilent    = 128
	// mostRows is more than the ACLs that one namespace's budget allows. A host in central
	// mode cannot tell whose a row is, so only room for all keeps a tenant from hiding another.
	mostRows = 20_000
	// mostObjects bounds what has been traced to objects. Every zone reads every Node, so it is small.
	mostObjects = 256
)

const (
	unlistedCause = "`kiln status` there has the cause"
	crowdedCause  = "too many objects of its namespace have faults to list them; `kiln status` there names them"
)

func (r Report) String() string {
	text, _ := json.Marshal(r)
	return string(text)
}

// ParseReport holds a host's text to the limits, as the host may not have.
func ParseReport(text string) (r Report) {
	if text == "" {
		return r
	}
	if len(text) > longestReport {
		return Report{Obstacle: fmt.Sprintf("its report is over %d bytes", longestReport)}
	}
	err := json.Unmarshal([]byte(text), &r)
	if err != nil {
		return Report{Obstacle: "its report cannot be read"}
	}
	r.Obstacle = health.Clip(r.Obstacle, longestCause)
	r.Silent = r.Silent[:min(len(r.Silent), mostSilent)]
	return r
}

// causes holds one cause for each subject.
type causes map[Ref]string

// add keeps the least, so that the outcome does not depend on the order.
func (c causes) add(subject Ref, cause string) {
	held, isHeld := c[subject]
	if !isHeld || cause < held {
		c[subject] = cause
	}
}

func causesIn(faults []Fault) causes {
	found := causes{}
	for _, fault := range faults {
		cause := health.Clip(fault.Cause, longestCause)
		for _, subject := range fault.Subjects {
			found.add(subject, cause)
		}
	}
	return found
}

// summarize lists at most limit subjects, under at most mostCauses causes.
func (c causes) summarize(limit int) (faults []Fault) {
	c = c.foldNamespaces(limit).foldCauses()
	subjects := health.Share(slices.Sorted(maps.Keys(c)), limit, func(subject Ref) [2]string {
		key, _ := subject.object()
		return [2]string{key.Namespace, c[subject]}
	})
	byCause := map[string][]Ref{}
	for _, subject := range subjects {
		byCause[c[subject]] = append(byCause[c[subject]], subject)
	}
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		faults = append(faults, Fault{Cause: cause, Subjects: byCause[cause]})
	}
	return faults
}

// foldNamespaces lets the namespaces with most faults stand for their objects, until the rest fit.
func (c causes) foldNamespaces(limit int) causes {
	if len(c) <= limit {
		return c
	}
	members := map[string][]Ref{}
	for subject := range c {
		key, _ := subject.object()
		if key.Namespace != "" {
			members[key.Namespace] = append(members[key.Namespace], subject)
		}
	}
	largestFirst := slices.SortedFunc(maps.Keys(members), func(a, b string) int {
		return cmp.Or(len(members[b])-len(members[a]), cmp.Compare(a, b))
	})
	folded := maps.Clone(c)
	for _, namespace := range largestFirst {
		if len(folded) <= limit || len(members[namespace]) == 1 {
			break
		}
		for _, subject := range members[namespace] {
			delete(folded, subject)
		}
		folded[refOfObject(AllOf(namespace))] = crowdedCause
	}
	return folded
}

// foldCauses gives up the details of the commonest kinds of cause, until the rest fit.
func (c causes) foldCauses() causes {
	texts := slices.Compact(slices.Sorted(maps.Values(c)))
	if len(texts) <= mostCauses {
		return c
	}
	kept := map[string]bool{}
	for _, text := range health.Share(texts, mostCauses-1, health.Pattern) {
		kept[text] = true
	}
	folded := maps.Clone(c)
	for subject, cause := range c {
		if !kept[cause] {
			folded[subject] = unlistedCause
		}
	}
	return folded
}
