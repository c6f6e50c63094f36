package objects

import (
	"fmt"
	"strings"
)

// A Domain is a DNS name in lower case and without the last dot. It may start with
// "*." for any one label, or with "**." for one or more.
type Domain string

const oneLabel, manyLabels = "*.", "**."

func parseDomain(text, wildcard string) (Domain, error) {
	name, isWild := strings.CutPrefix(strings.ToLower(strings.TrimSuffix(text, ".")), "*.")
	if !IsHostName(name) {
		return "", fmt.Errorf("%q is not a name such as example.com or *.example.com", text)
	} else if isWild {
		name = wildcard + name
	}
	return Domain(name), nil
}

// IsHostName reports whether a text is a DNS name in lower case, without the last dot.
func IsHostName(name string) bool {
	const longestLabel = 63
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > longestLabel || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return false
		}
	}
	return len(name) <= maxNameLength
}

// IsWild reports whether the Domain stands for names that are known only once a Pod asks for them.
func (d Domain) IsWild() bool { return strings.HasPrefix(string(d), "*") }

// WildcardsOver returns every wild Domain that covers a name.
func WildcardsOver(name string) (domains []Domain) {
	_, rest, ok := strings.Cut(name, ".")
	if ok {
		domains = append(domains, Domain(oneLabel+rest))
	}
	for ; ok; _, rest, ok = strings.Cut(rest, ".") {
		domains = append(domains, Domain(manyLabels+rest))
	}
	return domains
}
