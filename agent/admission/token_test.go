package admission

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"kiln/ovsdb/trust"
)

func sampleToken() Token {
	return newToken(trust.Fingerprint(strings.Repeat("ab", 32)), []string{"ssl:192.0.2.1:6642", "ssl:[2001:db8::1]:6642"})
}

func TestATokenReadsAsPeopleCopyIt(t *testing.T) {
	token := sampleToken()
	text := token.Text()
	for _, copied := range []string{
		text, " " + text + "\r\n", `"` + text + `"`, strings.ToUpper(text), text[:50] + "\n  " + text[50:],
		"# for the workers\r\n\r\n" + text + " # until Friday\r\n",
	} {
		got, err := ParseToken(copied)
		if err != nil || !reflect.DeepEqual(got, token) {
			t.Errorf("%q reads as %#v, %v", copied, got, err)
		}
	}
	if printed := fmt.Sprint(token); printed != "token "+token.ID || IDIn(text[:20]) != token.ID {
		t.Errorf("it prints as %q, and its id reads as %q", printed, IDIn(text[:20]))
	}
}

func TestADamagedTokenIsNamedAsSuch(t *testing.T) {
	text := sampleToken().Text()
	// The last letter has bits that carry nothing.
	for at := len(tokenPrefix) + 1; at < len(text)-1; at++ {
		other := "a"
		if text[at] == 'a' {
			other = "b"
		}
		for _, damaged := range []string{text[:at], text[:at] + other + text[at+1:]} {
			if _, err := ParseToken(damaged); !errors.Is(err, errDamaged) {
				t.Errorf("%q: got %v", damaged, err)
			}
		}
	}
}

func FuzzParseToken(f *testing.F) {
	f.Add(sampleToken().Text())
	f.Fuzz(func(t *testing.T, text string) {
		token, err := ParseToken(text)
		if err != nil {
			return
		}
		if again, err := ParseToken(token.Text()); err != nil || !reflect.DeepEqual(again, token) {
			t.Errorf("%q does not read the same again: %v", text, err)
		}
	})
}
