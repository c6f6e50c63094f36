package objects

import "testing"

func FuzzPolicyFor(f *testing.F) {
	for _, seed := range []string{"ovn", "OVN, ns/blue", ",", "ns/", "a/b/c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		providers, err := parseProviders(text)
		if err == nil && len(providers) == 0 {
			t.Errorf("%q has no network, and no fault", text)
		}
	})
}
