package pipeline

import (
	"errors"
	"fmt"
	"slices"

	"kiln/datapath/lflow"
)

// A layout is what one kind of datapath has declared.
type layout struct {
	stages []Stage
	fields []field
}

var onSwitch, onRouter = new(layout), new(layout)

// A field is some bits of the registers. They count from the high bit of reg0, as the wider registers overlay the narrow.
type field struct {
	name        string
	first, last int
	// shares names the fields that are never in use at the same time as this one.
	shares []string
}

const (
	registerBits = 32
	// These are what ovn-controller can run.
	lastIngressTable, lastEgressTable = 29, 18
)

func (l *layout) stage(direction lflow.Pipeline, table int64, name string) Stage {
	s := Stage{Pipeline: direction, Table: table, Name: name}
	l.stages = append(l.stages, s)
	return s
}

func (l *layout) take(name string, first, bits int, shares []string) {
	l.fields = append(l.fields, field{name: name, first: first, last: first + bits - 1, shares: shares})
}

func (l *layout) number(name string, register, low, high int) lflow.NumberField {
	l.take(name, (register+1)*registerBits-1-high, high-low+1, nil)
	return lflow.Reg(register).Bits(low, high)
}

func (l *layout) flag(name string, register, bit int) lflow.Flag {
	l.number(name, register, bit, bit)
	return lflow.Reg(register).Bit(bit)
}

// word takes all of a reg.
func (l *layout) word(name string, register int, shares ...string) lflow.NumberField {
	l.take(name, register*registerBits, registerBits, shares)
	return lflow.Reg(register)
}

// mac takes the low bits of an xreg.
func (l *layout) mac(name string, register int, shares ...string) lflow.MACField {
	const bits = 48
	l.take(name, (register+1)*2*registerBits-bits, bits, shares)
	return lflow.XReg(register).AsMAC()
}

// wide takes all of an xxreg.
func (l *layout) wide(name string, register int, shares ...string) lflow.NumberField {
	l.take(name, register*4*registerBits, 4*registerBits, shares)
	return lflow.XXReg(register)
}

// Check returns each stage and each field that overlaps another, and each stage that a chassis has no table for.
func Check() error { return errors.Join(onSwitch.check(), onRouter.check()) }

func (l *layout) check() error {
	var errs []error
	for i, s := range l.stages {
		if s.Table > lastIngressTable || s.Pipeline == lflow.Egress && s.Table > lastEgressTable {
			errs = append(errs, fmt.Errorf("a chassis has no table %d for %s", s.Table, s.Name))
		}
		for _, other := range l.stages[:i] {
			if s.Name == other.Name || s.Pipeline == other.Pipeline && s.Table == other.Table {
				errs = append(errs, fmt.Errorf("the stage %s overlaps %s", s.Name, other.Name))
			}
		}
	}
	for i, f := range l.fields {
		for _, other := range l.fields[:i] {
			isMeant := slices.Contains(f.shares, other.name) || slices.Contains(other.shares, f.name)
			if f.first <= other.last && other.first <= f.last && !isMeant {
				errs = append(errs, fmt.Errorf("the field %q overlaps %q", f.name, other.name))
			}
		}
	}
	return errors.Join(errs...)
}
