// Package derive is the incremental engine under the controller, northd and
// the node. It knows nothing of networks or databases.
//
// A program on the engine is a sequence of typed tables, each filled by one
// stage from tables declared before it:
//
//	ports := derive.NewInput[string, Port](engine, "port")
//	speeds := derive.Map(ports.Table, "speed", func(r *derive.Run, name string, p Port) (int, bool) {
//		link, ok := links.Get(r, p.Link) // a tracked read, even when it misses
//		return link.Speed, ok
//	})
//
// A rule ([Map], [Each]) is a pure function that is run once for each key of
// a table. The engine records what each run read. When the caller has changed
// some inputs and calls [Engine.Settle], the engine goes through the stages in
// order of declaration and repeats only the runs whose reads changed. A result
// that equals the last one wakes nobody. There is no other code path: the
// first computation is the same, with every key new.
//
// # Keeping work proportional to the change
//
//   - Read by key, or through an [Index]. A rule cannot scan a table.
//   - To depend on part of a value, [Map] it to that part and read the result.
//   - Hold a large set as a table with a [Pair] key for each member.
//   - For "each A with each B", run a rule over a [Join] instead of looping.
//
// # What a pure rule cannot do
//
// Many rules contribute to one key through a [Collector], which [Merge],
// [Unique] or [Distinct] turns into a table, and [NewBacklog] into a sink's list of
// work. [Reach] follows edges through cycles.
// [Allocate] hands out sticky ids. [Run.Passed] makes time an input.
//
// # Values
//
// A value must not be modified once it is in a table. Values are compared by
// their method Equal(V) bool if they have one, else deeply. Wherever the engine
// hands over several things, it sorts them, by their method Compare(T) int if
// they have one, else field by field. So no result depends on the order in
// which changes arrived, other than which free id an allocation drew.
//
// # Failure
//
// A rule reports bad input with [Run.Problem] and carries on as it sees fit. A
// rule that panics keeps the last outputs of that one key. Either stands as a
// problem with the engine's [Reporter] until a later run of that key is clean.
//
// # Memory
//
// Keys, values, reads and emissions lie in columns, and name each other by
// their places there. A table and all that are mapped from it share their keys.
//
// # Concurrency
//
// An engine belongs to one goroutine, and starts none.
package derive
