package firewall

import (
	"errors"
	"slices"
)

// Opened returns the chains that have rules of OpenForwarding.
func Opened() (opened []Chain, failures error) {
	chains, err := readNftables(nil)
	if err != nil {
		return nil, err
	}
	for _, c := range chains {
		if c.hook != Forward || c.program() == "" {
			continue
		}
		rules, err := c.rules(c.name)
		failures = errors.Join(failures, err)
		if slices.ContainsFunc(rules, isOwn) {
			opened = append(opened, c)
		}
	}
	return opened, failures
}

// CloseForwarding removes the rules of OpenForwarding that the chain had when it was read.
func (c Chain) CloseForwarding() error {
	rules, err := c.rules(c.name)
	if err != nil {
		return err
	}
	return c.append(nil, rules)
}
