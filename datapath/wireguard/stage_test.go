package wireguard

import "testing"

const someKey = "hSDwCYkwp1R0i33ctD73Wg2/Og0mOBr066SpjqqbTmo="

func TestAnnouncements(t *testing.T) {
	for text, want := range map[string]string{
		"":                            "",
		"listening " + someKey + " 0": "listening " + someKey + " 0",
		"on " + someKey + " 7 later":  "on " + someKey + " 7",
		"unable":                      unable,
		"on":                          unable,
		"on key 0":                    unable,
		"off " + someKey + " 0":       unable,
		"soon " + someKey + " 0":      unable,
	} {
		if got := ParseAnnouncement(text).String(); got != want {
			t.Errorf("%q is read as %q, and not as %q", text, got, want)
		}
	}
}

func FuzzParseAnnouncement(f *testing.F) {
	f.Add("on " + someKey + " 1")
	f.Fuzz(func(t *testing.T, text string) {
		a := ParseAnnouncement(text)
		if again := ParseAnnouncement(a.String()); again != a {
			t.Errorf("%q is read as %q, and that as %q", text, a, again)
		}
	})
}
