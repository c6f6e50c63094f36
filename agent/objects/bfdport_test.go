package objects

import "testing"

func FuzzBFDPort(f *testing.F) {
	for _, seed := range []string{`{"enabled":true,"ip":"10.9.9.9/32,fd99::1"}`, `{"enabled":true,"ip":"10.9.9.9,10.9.9.8"}`, `{"ip":7}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		port, errs := VpcSpec{Other: Fields{"bfdPort": []byte(text)}}.BFDPort()
		if len(port.IPs) > 2 || len(errs) > 0 && len(port.IPs) > 0 {
			t.Errorf("%s has %v, and the faults %v", text, port.IPs, errs)
		}
	})
}
