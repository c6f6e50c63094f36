package cli

import (
	"errors"
	json "github.com/go-json-experiment/json/v1"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"
)

// outputFormat is the flag -o.
type outputFormat string

func (f *outputFormat) addFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "print as json or yaml instead of a table")
}

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "FORMAT" }

func (f *outputFormat) Set(text string) error {
	*f = outputFormat(text)
	if !slices.Contains([]string{"table", "json", "yaml"}, text) {
		return errors.New("expected table, json or yaml")
	}
	return nil
}

// print writes value, or else what table writes, with its tabs aligned.
func (f *outputFormat) print(w io.Writer, value any, table func(io.Writer)) error {
	switch *f {
	case "json":
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	case "yaml":
		return printYAML(w, value)
	}
	aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	table(aligned)
	return aligned.Flush()
}

// printYAML goes through JSON, which has the names and the order of the fields.
func printYAML(w io.Writer, value any) error {
	var document yaml.Node
	text, err := json.Marshal(value)
	if err == nil {
		err = yaml.Unmarshal(text, &document)
	}
	if err != nil {
		return err
	}
	for nodes := []*yaml.Node{&document}; len(nodes) > 0; nodes = append(nodes[1:], nodes[0].Content...) {
		nodes[0].Style = 0
	}
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return encoder.Encode(&document)
}
