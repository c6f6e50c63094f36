package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A soleFilter is a flag that refuses to be empty, as by a shell's unset variable, or to lose its first value to a second.
type soleFilter struct{ pflag.Value }

func (f soleFilter) Set(text string) error {
	switch {
	case text == "":
		return errors.New("it is empty")
	case f.String() != "" && f.String() != text:
		return errors.New("it may be given only once")
	}
	return f.Value.Set(text)
}

func takeOnce(cmd *cobra.Command, names string) {
	for name := range strings.FieldsSeq(names) {
		flag := cmd.Flags().Lookup(name)
		flag.Value = soleFilter{flag.Value}
	}
}

// checkObserveFlags refuses what would match all records or none, against its look.
func checkObserveFlags(cmd *cobra.Command) error {
	const forRecords = "follow dropped allowed verdict cause pod from to namespace address port protocol service since until"
	flags := cmd.Flags()
	wantsRules, _ := flags.GetBool("rules")
	for name := range strings.FieldsSeq(forRecords) {
		if wantsRules && flags.Changed(name) {
			return fmt.Errorf("--%s does not go with --rules: narrow those with --rule or --host", name)
		}
	}
	namespaces, _ := flags.GetStringSlice("namespace")
	if flags.Changed("namespace") && (len(namespaces) == 0 || slices.Contains(namespaces, "")) {
		return errors.New("--namespace: it is empty")
	}
	for name := range strings.FieldsSeq("pod from to service") {
		if strings.Contains(flags.Lookup(name).Value.String(), "*") {
			return fmt.Errorf("--%s: expected a name, not a pattern: for a whole namespace, use -n", name)
		}
	}
	return nil
}

// parseRecordedProtocol returns what a record calls it.
func parseRecordedProtocol(text string) (string, error) {
	name := strings.ToLower(text)
	if name == "" || slices.Contains(strings.Fields("tcp udp sctp icmp icmp6 arp"), name) {
		return name, nil
	}
	number, err := strconv.ParseUint(text, 10, 8)
	if err != nil {
		return "", fmt.Errorf("--protocol: expected tcp, udp, sctp, icmp, icmp6, arp or a number up to 255, not %.40q", text)
	}
	names := map[uint64]string{1: "icmp", 6: "tcp", 17: "udp", 58: "icmp6", 132: "sctp"}
	return cmp.Or(names[number], strconv.FormatUint(number, 10)), nil
}
