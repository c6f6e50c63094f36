package objects

import (
	"context"
	"errors"
	"iter"
	"maps"
	"net/netip"
	"slices"
)

// Refusals of a Store, for errors.Is. After any other error the outcome is unknown.
var (
	ErrExists   = errors.New("already exists")
	ErrNotFound = errors.New("not found")
	ErrInvalid  = errors.New("is invalid")
	// ErrDeclared refuses a change to an object that a manifest or a controller's defaults own.
	ErrDeclared = errors.New("is declared")
)

// Refusals is the error of a Patch of which some parts were refused, and the others applied.
type Refusals map[Key]error

func (r Refusals) Error() string { return errors.Join(slices.Collect(maps.Values(r))...).Error() }

// Store is where objects live. It is safe for concurrent use. A write returns
// once View shows it.
type Store interface {
	View() View
	// HasRuntime reports whether others make the Pods, the Nodes and the Services' endpoints.
	HasRuntime() bool
	// Notify makes a non-blocking send on wake whenever View would differ,
	// until stop is called. Give the channel a buffer of one.
	Notify(wake chan<- struct{}) (stop func())
	// Sync returns once View shows every write, by anyone, that ended before the call.
	// A kind that is not essential may become Unknown instead.
	Sync(ctx context.Context) error

	// Create adds an object and returns its UID, or fails with ErrExists or ErrInvalid.
	Create(ctx context.Context, object Object) (UID, error)
	// Delete removes the object if it has the UID, or whatever its UID when uid
	// is empty. Otherwise it fails with ErrNotFound. A held object is only
	// marked as terminating.
	Delete(ctx context.Context, key Key, uid UID) error
	// Patch applies the patches. One whose object is gone, or has another UID,
	// has no effect.
	Patch(ctx context.Context, patches ...Patch) error
	// Declare makes source all that its host declares. It is cheap to repeat
	// with the same source, which must not be changed afterwards.
	Declare(ctx context.Context, source *Source) error
}

// View is what a Store knows at one moment.
type View struct {
	// Objects is nil before the first load, and is kept while the store is out of reach.
	Objects Snapshot
	// Current is false while the store is out of reach, and Reason then says why.
	Current bool
	Reason  string
	// Locked means that this is the one store, of those that contend for it, that may write decisions.
	Locked bool
	// IsRestored means that the objects are a backup's, and no host has declared its manifests since.
	IsRestored bool
}

// Snapshot is a consistent set of objects that never changes.
type Snapshot interface {
	// Get returns nil if there is no such object.
	Get(key Key) Object
	// List returns the objects of a kind in order of key.
	List(kind Kind) []Object
	// Changes yields what differs from an earlier Snapshot of the same Store,
	// at a cost in proportion to the difference. With nil it yields every object.
	// If kinds are named, it may leave the others out.
	Changes(since Snapshot, kinds ...Kind) iter.Seq[Change]
	// Gaps returns the kinds that are not followed. The map must not be changed.
	Gaps() map[Kind]Gap
}

// Change is the state of an object that differs between two snapshots.
type Change struct {
	Key Key
	// Object is nil if the object is gone, or if Err is set.
	Object Object
	// Err says why an object that exists cannot be read at all. One that can be read in part has Meta.Flaws.
	Err error
}

// Pod returns the Pod of that name, or nil.
func (v View) Pod(namespace, name string) *Pod { return get[*Pod](v, PodKey(namespace, name)) }

// Node returns the Node of that name, or nil.
func (v View) Node(name string) *Node { return get[*Node](v, KindNode.Named(name)) }

// Subnet returns the Subnet of that name, or nil.
func (v View) Subnet(name string) *Subnet { return get[*Subnet](v, KindSubnet.Named(name)) }

// ListOf returns the objects of a kind, which are of the type T.
func ListOf[T Object](v View, kind Kind) (list []T) {
	if v.Objects != nil {
		for _, object := range v.Objects.List(kind) {
			list = append(list, object.(T))
		}
	}
	return list
}

func get[T Object](v View, key Key) (object T) {
	if v.Objects != nil {
		object, _ = v.Objects.Get(key).(T)
	}
	return object
}

// Patch is a change to one object, on condition of its UID.
type Patch struct {
	Key Key
	UID UID
	// Labels, unless nil, replaces the labels.
	Labels map[string]string
	// Annotations are set, and the others stay. An empty value removes its key.
	Annotations map[string]string
	// Status, unless nil, replaces the status.
	Status Status
	// Ingress, unless nil, is for a Service's own status in Kubernetes, unless another controller has written that.
	Ingress *[]netip.Addr
	// Hold, unless nil, sets Meta.Held. Letting go of a terminating object removes it.
	Hold *bool

	// Put, unless nil, is the whole of an object that the controller makes, which
	// it creates or replaces. Remove deletes one. Neither goes with another change.
	Put    Object
	Remove bool
}

// Status is the status of some kind.
type Status interface{ isStatus() }

// Source is what one controller host declares.
type Source struct {
	Host string
	// BuiltIn are the host's defaults.
	BuiltIn []Object
	// Manifests may declare an object more than once. The file that was in
	// force then stays so; failing that, the first wins.
	Manifests []Declaration

	// Invalid are those that fail Check. The last valid version of each stays. One that
	// has had none is published as it is if its kind Restricts, so that its subjects are closed.
	Invalid []Declaration

	// What the host declared before stays declared if the whole directory is Unreadable, or if it
	// came from one of BrokenFiles. Those have their fault, or none while they are being written.
	Unreadable  bool
	BrokenFiles map[string]string
	// IsSettling means that some of those have only not rested yet, which ends within seconds.
	IsSettling bool
	// Blank are the files and directories that have nothing in them. What came from
	// them stays too, unless another file declares it, or its own was seen to be Deleted.
	Blank   []string
	Deleted string
	// Renamed has the new name of each broken or blank file that was seen to move. Has, unless nil, reports whether a file exists.
	Renamed map[string]string
	Has     func(file string) bool

	// Tell, unless nil, hears what came of declaring.
	Tell func(Settlement)
}

// A Settlement is what came of declaring a Source.
type Settlement struct {
	// Removed has the objects that the host has just ceased to declare, and their files.
	Removed map[Key]string
	// Kept counts the objects that stay for each of Source.Blank.
	Kept map[string]int
}

// Declaration is an object and its place in a manifest.
type Declaration struct {
	Object Object
	// File is relative to the manifest directory.
	File string
	Line int
	// Of an invalid one, Fault is the first with its place, and Spec the JSON of what was written.
	Fault, Spec string
	// MayBeMisnamed marks an invalid one whose fault is in its name or namespace.
	MayBeMisnamed bool
}
