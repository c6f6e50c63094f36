package derive

import (
	"bytes"
	"cmp"
	"net/netip"
	"reflect"
	"slices"
)

type equaler[T any] interface{ Equal(T) bool }

func hasOwnEquality[T any]() bool {
	var zero T
	_, ok := any(zero).(equaler[T])
	return ok
}

// equalityOf returns the cheapest right way to compare two values of type T.
func equalityOf[T any]() func(a, b T) bool {
	if hasOwnEquality[T]() {
		return func(a, b T) bool { return any(a).(equaler[T]).Equal(b) }
	}
	if isFlat(reflect.TypeFor[T]()) {
		return func(a, b T) bool { return any(a) == any(b) }
	}
	return func(a, b T) bool { return reflect.DeepEqual(a, b) }
}

// isFlat reports whether == on the type means the same as a deep comparison.
func isFlat(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Slice, reflect.Map, reflect.Func:
		return false
	case reflect.Array:
		return isFlat(t.Elem())
	case reflect.Struct:
		if t == reflect.TypeFor[netip.Addr]() {
			return true // its one pointer is interned
		}
		for field := range t.Fields() {
			if !isFlat(field.Type) {
				return false
			}
		}
	}
	return true
}

// orderOf returns a total order on T that is the same in every process. It takes pointers, as values would be copied to the heap.
func orderOf[T any]() func(a, b *T) int {
	type comparer interface{ Compare(T) int }
	var zero T
	if _, ok := any(&zero).(comparer); ok {
		return func(a, b *T) int { return any(a).(comparer).Compare(*b) }
	}
	if _, ok := any(zero).(comparer); ok {
		return func(a, b *T) int { return any(*a).(comparer).Compare(*b) }
	}
	return func(a, b *T) int { return compareValues(reflect.ValueOf(a).Elem(), reflect.ValueOf(b).Elem()) }
}

func compareValues(a, b reflect.Value) int {
	switch kind := a.Kind(); {
	case a.CanInt():
		return cmp.Compare(a.Int(), b.Int())
	case a.CanUint():
		return cmp.Compare(a.Uint(), b.Uint())
	case a.CanFloat():
		return cmp.Compare(a.Float(), b.Float())
	case kind == reflect.String:
		return cmp.Compare(a.String(), b.String())
	case kind == reflect.Bool:
		return compareBools(a.Bool(), b.Bool())
	case kind == reflect.Struct:
		return compareParts(a, b, a.NumField(), reflect.Value.Field)
	case kind == reflect.Array && a.CanAddr() && b.CanAddr() && a.Type().Elem().Kind() == reflect.Uint8:
		return bytes.Compare(a.Bytes(), b.Bytes())
	case kind == reflect.Array, kind == reflect.Slice:
		return cmp.Or(compareParts(a, b, min(a.Len(), b.Len()), reflect.Value.Index), cmp.Compare(a.Len(), b.Len()))
	case kind == reflect.Pointer, kind == reflect.Interface:
		return compareIndirect(a, b)
	case kind == reflect.Map:
		return compareMaps(a, b)
	}
	panic("derive: values of type " + a.Type().String() + " have no order")
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

func compareParts(a, b reflect.Value, n int, part func(reflect.Value, int) reflect.Value) int {
	for i := range n {
		if order := compareValues(part(a, i), part(b, i)); order != 0 {
			return order
		}
	}
	return 0
}

func compareIndirect(a, b reflect.Value) int {
	switch {
	case a.IsNil() || b.IsNil():
		return compareBools(b.IsNil(), a.IsNil())
	case a.Kind() == reflect.Pointer && a.Pointer() == b.Pointer():
		return 0
	case a.Elem().Type() != b.Elem().Type():
		return cmp.Compare(a.Elem().Type().String(), b.Elem().Type().String())
	}
	return compareValues(a.Elem(), b.Elem())
}

func compareMaps(a, b reflect.Value) int {
	aKeys, bKeys := a.MapKeys(), b.MapKeys()
	slices.SortFunc(aKeys, compareValues)
	slices.SortFunc(bKeys, compareValues)
	return slices.CompareFunc(aKeys, bKeys, func(aKey, bKey reflect.Value) int {
		return cmp.Or(compareValues(aKey, bKey), compareValues(a.MapIndex(aKey), b.MapIndex(bKey)))
	})
}

// Rank is for putting things in order by a condition: false comes first.
func Rank(is bool) int {
	if is {
		return 1
	}
	return 0
}

// orderIn is orderOf for the places of a column.
func orderIn[T any](c *column[T]) func(a, b ref) int {
	order := orderOf[T]()
	return func(a, b ref) int { return order(c.known(a), c.known(b)) }
}
