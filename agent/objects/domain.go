package objects

import (
	"fmt"
	"strings"
)

// A Domain is a DNS name in lower case and without the last dot. It may start with
// "*." for any one label, with "**." for one or more, or with "!" for a name that is denied.
type Domain string

const oneLabel, manyLabels, denied = "*.", "**.", "!"

// ReasonNameNotResolved is that of a firewall which does not know the addresses of a name that it denies.
const ReasonNameNotResolved Reason = "NameNotResolved"

func parseDomain(text, wildcard string) (Domain, error) {
	name, isWild := strings.CutPrefix(strings.ToLower(strings.TrimSuffix(text, ".")), "*.")
	if !IsHostName(name) {
		return "", fmt.Errorf("%q is not a name such as example.com or *.example.com", text)
	} else if isWild {
		name = wildcard + name
	}
	return Domain(name), nil
}

// parseDeniedDomain refuses a wildcard. The names under one are known only once a Pod has had its answer, which is too late to deny.
func parseDeniedDomain(text string) (Domain, error) {
	domain, err := parseDomain(text, oneLabel)
	if domain.IsWild() {
		return "", fmt.Errorf("%q cannot be denied, as a Pod would connect before its name is known: "+
			"deny exact names or a cidrSelector, or allow what is needed and then deny 0.0.0.0/0 and ::/0", text)
	}
	return denied + domain, err
}

// IsDenied reports whether the Domain must stand for too many addresses rather than too few.
func (d Domain) IsDenied() bool { return strings.HasPrefix(string(d), denied) }

// Name returns the DNS name of a Domain that is not wild.
func (d Domain) Name() string { return strings.TrimPrefix(string(d), denied) }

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
