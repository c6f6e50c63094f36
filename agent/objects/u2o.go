package objects

import (
	"errors"

	"github.com/go-json-experiment/json/jsontext"
)

// U2OFeatures narrow what u2oInterconnection does. They stay as they were written, so that a bad one leaves the Subnet readable.
type U2OFeatures struct {
	Written Fields `json:",embed"`
}

const overlayOnlyRouting = "overlayOnlyRouting"

// IsZero reports whether there are none.
func (f U2OFeatures) IsZero() bool { return len(f.Written) == 0 }

func (f U2OFeatures) isOverlayOnly() bool { return f.Written[overlayOnlyRouting].Kind() == 't' }

func (f U2OFeatures) unsupported() []Unsupported {
	return f.Written.unsupported("spec.u2oFeatures", map[string]OtherField{overlayOnlyRouting: {IsOthers: true}})
}

func (f U2OFeatures) check(l Layout) error {
	if f.Written.isSet(overlayOnlyRouting) && !l.OverlayOnly {
		return errors.New("spec.u2oFeatures.overlayOnlyRouting is without effect: it takes true or false, and needs u2oInterconnection")
	}
	return nil
}

func (l Layout) u2oFeatures() U2OFeatures {
	if !l.OverlayOnly {
		return U2OFeatures{}
	}
	return U2OFeatures{Written: Fields{overlayOnlyRouting: jsontext.Value("true")}}
}
