package objects

import (
	"strings"
	"testing"
)

func TestAMistakeInADescriptorIsNamed(t *testing.T) {
	type descriptor = Descriptor[*Vlan]
	sound := descriptor{
		Kind: "Thing", Group: KilnGroup, Versions: v1, Plural: "things", ShortNames: []string{"th"},
		New: func() *Vlan { return new(Vlan) }, Columns: []Column[*Vlan]{nameColumn[*Vlan]()},
	}
	if err := sound.check(); err != nil {
		t.Error(err)
	}
	for cause, spoil := range map[string]func(*descriptor){
		`"Vlan" is taken`:          func(d *descriptor) { d.Kind = KindVlan },
		`"subnets" is taken`:       func(d *descriptor) { d.Plural = "subnets" },
		`"anp" is taken by Admin`:  func(d *descriptor) { d.ShortNames = []string{"anp"} },
		"Plural":                   func(d *descriptor) { d.Plural = "" },
		"Versions":                 func(d *descriptor) { d.Versions = nil },
		"New":                      func(d *descriptor) { d.New = nil },
		"Columns":                  func(d *descriptor) { d.Columns = nil },
		`"example.org" is neither`: func(d *descriptor) { d.Group = "example.org" },
	} {
		d := sound
		spoil(&d)
		err := d.check()
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("expected %s, got %v", cause, err)
		}
	}
}
