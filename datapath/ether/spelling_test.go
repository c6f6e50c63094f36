package ether

import "testing"

func TestAnAddressMeansTheSameInEachSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"10.0.0.1":               "10.0.0.1/32",
		"010.000.000.010/024":    "10.0.0.10/24",
		"10.0.0.1/255.255.255.0": "10.0.0.1/24",
		"FD00:0::0001/ffff::":    "fd00::1/16",
	} {
		if got, err := ParseIP(text); err != nil || got.String() != want {
			t.Errorf("%s reads as %v, %v, want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"10.0.0.1/255.0.255.0", "10.0.0.1/ffff::", "10.0.0.256", "10.0.0.1/33", "10.0.0.1/", "fe80::1%eth0"} {
		if got, err := ParseIP(text); err == nil {
			t.Errorf("%s reads as %v", text, got)
		}
	}
}
