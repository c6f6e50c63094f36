// Package history remembers which policies have been in force, so that staging cannot lift one whose object no longer shows it.
// That is so before its first status is written, and after the object store has been built anew.
//
// Each Northbound has a record of each policy, from the transaction that writes its ACLs. A manager has no
// Northbound, and learns it from the zones' faults. It then writes the status, which zones that join later follow.
package history

import (
	"fmt"
	"reflect"

	"github.com/go-json-experiment/json"

	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/enforcement"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/ovsdb/nb"
)

// A record is a row of Copp with these external_ids. It has no meters and no datapath names it, so it reaches no flow and no host.
const storeKey, specKey = "kiln-store", "kiln-spec"

// longestSpec bounds what a tenant's policy adds to every Northbound. A longer one is recorded without its spec.
const longestSpec = 64 << 10

// A claim is a zone's fault about an object.
type claim struct {
	policy objects.Key
	cause  string
}

// Records implements feed.History.
type Records struct {
	site    site.Site
	present *derive.Table[string, nb.Copp]
	wanted  *rows.Owned[string]
	// vpcs has their UIDs. Every store has the default one from its start, so that tells one store from the next.
	vpcs     *derive.Table[objects.Key, objects.UID]
	claims   *derive.Input[claim, struct{}]
	lastNews *enforcement.News
}

// New reads the records of a Northbound, and owns them.
func New(e *derive.Engine, f *feed.Feed, north *rows.Feed, sink *rows.Sink, at site.Site) *Records {
	return &Records{
		site:    at,
		present: rows.ReadNamed(north, nb.CoppTable.Table, nb.Copp.Name),
		wanted:  owned.ByName(sink, nb.CoppTable.Table.Name),
		vpcs:    feed.Select(f, func(o objects.Object) (objects.UID, bool) { return o.Metadata().UID, true }, objects.KindVpc),
		claims:  derive.NewInput[claim, struct{}](e, "zone's fault"),
	}
}

func nameOf(policy objects.Key) string { return owned.NameFor("kiln_in_force_", owned.PathOf(policy)) }

// claimOf has the UID, as a zone's report may outlast the policy, and a staged one may take its name.
func claimOf(policy objects.Object) claim {
	return claim{policy: policy.Key(), cause: fmt.Sprintf("as %s: %v", policy.Metadata().UID, objects.ErrWouldLift)}
}

func specOf(policy objects.Object) reflect.Value {
	return reflect.ValueOf(policy).Elem().FieldByName("Spec")
}

// Note implements feed.History.
func (h *Records) Note(r *derive.Run, policy objects.Object) {
	if !h.site.HasNorthbound {
		return
	}
	key, meta := policy.Key(), policy.Metadata()
	ids := owned.By(key)
	ids[owned.UIDKey] = string(meta.UID)
	ids[storeKey] = string(h.vpcs.OrZero(r, owned.DefaultVpc))
	spec := objects.TextOf(specOf(policy).Interface())
	if meta.HasValidSpec() && len(spec) <= longestSpec {
		ids[specKey] = spec
	}
	h.wanted.Want(r, nameOf(key), nb.CoppTable.Name.Is(nameOf(key)), owned.ExternalIDs.Is(ids))
	if !h.site.Decides && meta.Rejection.WouldLift() && !objects.WasEnforced(policy) {
		r.Problem("%s", claimOf(policy).cause)
	}
}

// Recall implements feed.History.
func (h *Records) Recall(r *derive.Run, policy objects.Object) (former objects.Object, wasInForce bool) {
	if !h.site.HasNorthbound {
		return nil, h.claims.Has(r, claimOf(policy))
	}
	row, exists := h.present.Get(r, nameOf(policy.Key()))
	if !exists {
		return nil, false
	}
	ids := row.ExternalIDs()
	isSameStore := ids.Get(storeKey) == string(h.vpcs.OrZero(r, owned.DefaultVpc))
	if isSameStore && ids.Get(owned.UIDKey) != string(policy.Metadata().UID) {
		return nil, false // that one was deleted, which does lift it
	}
	former = policy.Key().Kind.New()
	err := json.Unmarshal([]byte(ids.Get(specKey)), specOf(former).Addr().Interface())
	if err != nil {
		return nil, true
	}
	return former, true
}

// Hear gives a manager what is new on the board.
func (h *Records) Hear(news *enforcement.News) {
	if h.site.HasNorthbound || news == nil || news == h.lastNews {
		return
	}
	h.lastNews = news
	claims := map[claim]struct{}{}
	for _, standing := range news.Standings {
		for key, cause := range standing.Faults {
			claims[claim{policy: key, cause: cause}] = struct{}{}
		}
	}
	h.claims.Replace(claims)
}
