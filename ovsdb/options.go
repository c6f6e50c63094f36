package ovsdb

import "strings"

// IsTrue reads an option that is off by default. Like Open vSwitch, it takes any case: Python clients write "True".
func IsTrue(option string) bool { return strings.EqualFold(option, "true") }

// IsFalse reads an option that is on by default.
func IsFalse(option string) bool { return strings.EqualFold(option, "false") }
