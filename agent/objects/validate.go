package objects

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"kiln/datapath/lflow"
)

const maxNameLength = 253

// FieldError is a fault in one field of an object.
type FieldError struct {
	// Field is a path such as "spec.excludeIps[2]".
	Field string
	Err   error
}

func (e FieldError) Error() string { return e.Field + ": " + e.Err.Error() }

// Summarize puts faults on one line.
func Summarize(errs []FieldError) string {
	texts := make([]string, len(errs))
	for i, e := range errs {
		texts[i] = e.Error()
	}
	return strings.Join(texts, "; ")
}

type fieldErrors []FieldError

// add records err unless it is nil.
func (errs *fieldErrors) add(field string, err error) {
	if err != nil {
		*errs = append(*errs, FieldError{Field: field, Err: err})
	}
}

func (errs *fieldErrors) addChoice(field, value string, choices ...string) {
	if !slices.Contains(choices, value) {
		errs.add(field, fmt.Errorf("%q is none of %s", value, strings.Trim(strings.Join(choices, ", "), ", ")))
	}
}

// ErrUnknownField is the fault of a field that is misspelt, or newer than kiln.
var ErrUnknownField = errors.New("there is no such field")

func (errs *fieldErrors) addUnknown(place string, fields Fields) {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		errs.add(place+"."+name, ErrUnknownField)
	}
}

func (errs *fieldErrors) addMeta(m *Meta) {
	errs.add("metadata.name", checkDNSName(m.Name))
	errs.add("metadata.namespace", checkDNSName(m.Namespace))
}

// addNetworks returns those that are valid.
func (errs *fieldErrors) addNetworks(field string, texts []string) (networks []netip.Prefix) {
	for i, text := range texts {
		network, err := parseDestination(text)
		errs.add(fmt.Sprintf("%s[%d]", field, i), err)
		if err == nil {
			networks = append(networks, network)
		}
	}
	return networks
}

// checkMatch keeps an operator's match from being anything but one expression.
func checkMatch(text string) error {
	_, err := lflow.ParseMatch(text)
	return err
}

func (errs *fieldErrors) addPriority(field string, priority int64) {
	if priority < 0 || priority > 32767 {
		errs.add(field, errors.New("is not from 0 to 32767"))
	}
}

func (errs *fieldErrors) addRange(field string, value, least, most int) {
	if value < least || value > most {
		errs.add(field, fmt.Errorf("is not from %d to %d", least, most))
	}
}

func (errs *fieldErrors) addNames(field string, names []string) {
	for i, name := range names {
		errs.add(fmt.Sprintf("%s[%d]", field, i), checkDNSName(name))
	}
}

// checkDNSName holds a name to the rule of Kubernetes, so that a manifest that
// works in one store works in the other.
func checkDNSName(name string) error {
	if err := checkWord(name); err != nil {
		return err
	}
	for label := range strings.SplitSeq(name, ".") {
		inner := strings.Trim(label, "-")
		if inner == "" || inner != label || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
			return fmt.Errorf("%q must consist of lower-case letters, digits, '-' and '.', and start and end with a letter or digit", name)
		}
	}
	return nil
}

// checkWord is the looser rule for the names that hosts and container runtimes choose.
func checkWord(name string) error {
	switch {
	case name == "":
		return errors.New("is required")
	case len(name) > maxNameLength:
		return fmt.Errorf("is longer than %d characters", maxNameLength)
	case !utf8.ValidString(name), strings.ContainsFunc(name, func(r rune) bool { return r == '/' || r == ' ' || !unicode.IsPrint(r) }):
		return fmt.Errorf("%q may not contain spaces, control characters or '/'", name)
	}
	return nil
}

func (errs *fieldErrors) addLimit(field string, count, most int) {
	if count > most {
		errs.add(field, fmt.Errorf("has more than %d entries", most))
	}
}
