// Package objects holds the kinds that describe a network, in the JSON shape
// that Kube-OVN and Kubernetes give them, and the Store through which the roles see them.
//
// An object that a Store hands out is shared, and must not be changed.
package objects

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// DefaultNamespace holds the Pods for which no namespace is given.
const DefaultNamespace = "default"

// Key names an object.
type Key struct {
	Kind Kind
	// Namespace is empty unless the kind is namespaced.
	Namespace string
	Name      string
}

// PodKey names a Pod.
func PodKey(namespace, name string) Key {
	return Key{Kind: KindPod, Namespace: namespace, Name: name}
}

// Path returns "namespace/name", or the name alone where there is no namespace.
func (k Key) Path() string {
	if k.Namespace == "" {
		return k.Name
	}
	return k.Namespace + "/" + k.Name
}

func (k Key) String() string { return fmt.Sprintf("%s %q", k.Kind, k.Path()) }

// Compare orders keys by kind, namespace and name.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Kind, other.Kind), cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.Name, other.Name))
}

// Keys in the external_ids of a Northbound row: the object that it is for, as
// "Kind/namespace/name", and in words the part of that object.
const (
	OwnerKey = "kiln-object"
	RuleKey  = "kiln-rule"
	// ContentKey is a hash of a row that has no name.
	ContentKey = "kiln-content"
)

// LeadsOut starts the words of a rule that chooses a way out of the cluster.
const LeadsOut = "leaves by "

// UID tells an object from earlier and later ones of the same name.
type UID string

// Origin says what made an object.
type Origin string

// The origins of an object.
const (
	// OriginAPI is a request to the store: `kiln apply`, or the node role.
	OriginAPI      Origin = "api"
	OriginManifest Origin = "manifest"
	// OriginBuiltIn is a controller's default, which an object of any other origin replaces.
	OriginBuiltIn Origin = "built-in"
)

// Object is a pointer to a struct of some kind. Every JSON encoder
// writes it whole, with apiVersion and kind.
type Object interface {
	Key() Key
	Metadata() *Meta
	// Validate returns what is wrong with the object taken alone.
	Validate() []FieldError
	// Unsupported returns the settings in the object that kiln does not implement.
	Unsupported() []Unsupported
	MarshalJSON() ([]byte, error)
}

// Meta is an object's metadata. The store sets all that follows Annotations.
type Meta struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`

	UID UID `json:"uid,omitempty"`
	// Generation counts the changes of the spec, from 1.
	Generation int64     `json:"generation,omitzero"`
	Created    time.Time `json:"creationTimestamp,omitzero"`
	// Deleted is set on an object that was deleted while Held.
	Deleted time.Time `json:"deletionTimestamp,omitzero"`
	// Held is the controller's finalizer: deletion waits until it lets go.
	Held   bool   `json:"-"`
	Origin Origin `json:"-"`
	// Disagreement names the hosts whose sources differ about the object, if any do.
	Disagreement string `json:"-"`
	// Flaws are the parts of what its author wrote that could not be decoded, and that the object
	// therefore lacks. An object with any is invalid.
	Flaws []FieldError `json:"-"`
	// Rejection is set by feed.LastValid, and not by a store.
	Rejection *Rejection `json:"-"`
	// RefusedEdit says why what a manifest now has of the object is not taken. The object is its last valid version.
	RefusedEdit string `json:"-"`
}

// Metadata returns m.
func (m *Meta) Metadata() *Meta { return m }

// Terminating reports whether the object was deleted and only waits for its users to go.
func (m *Meta) Terminating() bool { return !m.Deleted.IsZero() }

// Check returns all that is wrong with an object taken alone.
func Check(o Object) []FieldError { return slices.Concat(o.Metadata().Flaws, o.Validate()) }

// ConditionStatus is "True" or "False".
type ConditionStatus string

// The states of a condition.
const (
	True  ConditionStatus = "True"
	False ConditionStatus = "False"
)

// The types of condition. Each is True when all is well.
const (
	// ConditionReady says that an object is in force.
	ConditionReady = "Ready"
	// ConditionValidated says that what is in force is the latest spec.
	ConditionValidated = "Validated"
	// ConditionSupported says that kiln implements every setting of the object.
	ConditionSupported = "Supported"
	// ConditionSourcesAgree is present, and False, while controller hosts declare the object differently.
	ConditionSourcesAgree = "SourcesAgree"
	// ConditionInterconnected is on a Vpc that has links to other clusters.
	ConditionInterconnected = "Interconnected"
	// ConditionAddressAssigned is present, and False, while a Pod or Node cannot have an address.
	ConditionAddressAssigned = "AddressAssigned"
)

// Reason is the cause of a condition, in a word that programs can rely on.
type Reason string

// Why a Pod or Node has no address.
const (
	ReasonSubnetNotFound    Reason = "SubnetNotFound"
	ReasonSubnetInvalid     Reason = "SubnetInvalid"
	ReasonSubnetTerminating Reason = "SubnetTerminating"
	ReasonSubnetFull        Reason = "SubnetFull"
	ReasonAddressInUse      Reason = "AddressInUse"
	ReasonKindUnknown       Reason = "KindUnknown"
	ReasonInvalidRequest    Reason = "InvalidRequest"
	ReasonNotAllowed        Reason = "NotAllowed"
)

// Why an object is not in force as written.
const (
	ReasonInvalid         Reason = "Invalid"
	ReasonOverlap         Reason = "Overlap"
	ReasonVpcNotFound     Reason = "VpcNotFound"
	ReasonInUse           Reason = "InUse"
	ReasonTerminating     Reason = "Terminating"
	ReasonNotImplemented  Reason = "NotImplemented"
	ReasonNotEnforced     Reason = "RestrictionNotEnforced"
	ReasonOverBudget      Reason = "OverBudget"
	ReasonNoGateway       Reason = "NoGateway"
	ReasonNotInZones      Reason = "NotPossibleInZones"
	ReasonConflict        Reason = "Conflict"
	ReasonGroupNotFound   Reason = "SecurityGroupNotFound"
	ReasonAddressNotFound Reason = "AddressNotFound"
	ReasonGatewayNotFound Reason = "GatewayNotFound"
	ReasonVipNotFound     Reason = "VipNotFound"
	ReasonPolicyNotFound  Reason = "QoSPolicyNotFound"
	ReasonBgpConfNotFound Reason = "BgpConfNotFound"
	ReasonNoBackend       Reason = "NoBackend"
	ReasonPodNotFound     Reason = "PodNotFound"
	ReasonVlanNotFound    Reason = "VlanNotFound"
	ReasonNodeNotReady    Reason = "NodeNotReady"
	ReasonNoPool          Reason = "NoPool"
	ReasonPoolFull        Reason = "PoolFull"
	ReasonSourcesDiffer   Reason = "SourcesDiffer"
)

// Condition is one statement about an object's state.
type Condition struct {
	Type    string          `json:"type"`
	Status  ConditionStatus `json:"status"`
	Reason  Reason          `json:"reason,omitempty"`
	Message string          `json:"message,omitempty"`
}

// IsNotice reports whether the condition fails, but over something that does no harm.
func (c Condition) IsNotice() bool {
	return c.Status == False && (c.Type == ConditionSupported && c.Reason == ReasonNotImplemented || c.Reason == ReasonTerminating)
}

// Conditions is a list with at most one condition of each type.
type Conditions []Condition

// Get returns the condition of a type, or the zero Condition.
func (cs Conditions) Get(conditionType string) Condition {
	if i := slices.IndexFunc(cs, func(c Condition) bool { return c.Type == conditionType }); i >= 0 {
		return cs[i]
	}
	return Condition{}
}
