package objects

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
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
