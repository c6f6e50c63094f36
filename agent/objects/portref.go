package objects

import (
	"cmp"
	"strconv"

	"github.com/go-json-experiment/json"
)

// Protocol is TCP, UDP or SCTP.
type Protocol string

// OrTCP fills in the default.
func (p Protocol) OrTCP() Protocol { return cmp.Or(p, "TCP") }

func (errs *fieldErrors) addProtocol(field string, p Protocol) {
	errs.addChoice(field, string(p), "", "TCP", "UDP", "SCTP")
}

// PortRef is a port's number, or the name of one of a container.
type PortRef struct {
	Number uint16
	Name   string
}

// MarshalJSON implements json.Marshaler.
func (p PortRef) MarshalJSON() ([]byte, error) {
	if p.Name != "" {
		return json.Marshal(p.Name)
	}
	return strconv.AppendUint(nil, uint64(p.Number), 10), nil
}

// UnmarshalJSON takes a quoted number for a number, as no name is all digits.
func (p *PortRef) UnmarshalJSON(text []byte) error {
	*p = PortRef{}
	if json.Unmarshal(text, &p.Name) != nil {
		return json.Unmarshal(text, &p.Number)
	}
	if number, err := strconv.ParseUint(p.Name, 10, 16); err == nil {
		*p = PortRef{Number: uint16(number)}
	}
	return nil
}
