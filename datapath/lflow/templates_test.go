package lflow

import "testing"

func TestVariablesAreFilledInOnce(t *testing.T) {
	variables := Variables(func(name string) (string, bool) {
		value, found := map[string]string{"vip": "10.0.0.1", "vip_port": "80", "self": "^self"}[name]
		return value, found
	})
	for _, c := range []struct{ text, want, undefined string }{
		{"ip4.dst == ^vip && tcp.dst == ^vip_port", "ip4.dst == 10.0.0.1 && tcp.dst == 80", ""},
		{`inport == "^other"`, `inport == "^other"`, ""},
		{"ip4.dst == ^self", "ip4.dst == ^self", ""},
	} {
		if got, undefined := variables.Expand(c.text); got != c.want || undefined != c.undefined {
			t.Errorf("%s becomes %s and lacks %q, want %s", c.text, got, undefined, c.want)
		}
	}
	if _, undefined := variables.Expand("ip4.dst == ^other"); undefined != "other" {
		t.Errorf("the variable without a value is %q", undefined)
	}
}

func FuzzTemplatesAndMicroflows(f *testing.F) {
	f.Add("^vip:^port")
	f.Add(`inport == "a" && eth.src == 00:00:00:00:00:01 && ip4.dst == 10.0.0.1 && udp.dst == 53`)
	none := Variables(func(string) (string, bool) { return "", false })
	f.Fuzz(func(t *testing.T, text string) {
		_, _, _ = ParseMicroflow(text)
		none.ExpandVIP(text)
		if got, undefined := none.Expand(text); undefined == "" && got != text {
			t.Errorf("%q has no variable, and becomes %q", text, got)
		}
		if template, err := IPv4.ParseTemplate(text); err == nil {
			if again, err := IPv4.ParseTemplate(template.String()); err != nil || again.String() != template.String() {
				t.Errorf("%q is printed as %q, which reads as %v, %v", text, template, again, err)
			}
		}
	})
}
