package lflow

import (
	"errors"

	of "kiln/datapath/openflow"
)

// anyPort is the Env of a microflow, in which the one port that is named has the key 1.
type anyPort struct{ name *string }

func (e anyPort) PortKey(name string) (uint32, bool) {
	*e.name = name
	return 1, true
}

func (anyPort) AddressSet(string) ([]string, bool) { return nil, false }
func (anyPort) PortGroup(string) ([]string, bool)  { return nil, false }
func (anyPort) IsResident(string) bool             { return false }

// ParseMicroflow reads a match that describes one packet, and the port by which that comes.
func ParseMicroflow(text string) (inport string, fields of.Match, err error) {
	match, err := ParseMatch(text)
	if err != nil {
		return "", nil, err
	}
	products, skipped, err := Compile(nil, match, Permits, anyPort{&inport})
	switch {
	case err != nil || skipped != nil:
		return "", nil, errors.Join(err, skipped)
	case len(products) != 1 || len(products[0].Clauses) > 0:
		return "", nil, errors.New("the microflow must describe one packet: give each field one value, and say ip4 or ip6")
	case products[0].Base.Term(InportField).Mask.IsZero() || Reads(match, Outport):
		return "", nil, errors.New("the microflow must name an inport, and no outport")
	}
	return inport, products[0].Base, nil
}
