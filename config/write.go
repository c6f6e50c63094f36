package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"
)

// Values are settings as they are written, each as a list.
type Values map[string][]string

// First returns a setting that is no list, or nothing.
func (v Values) First(key string) string { return strings.Join(v[key], ",") }

// Values returns the settings that were given.
func (c *Config) Values() Values {
	given := Values{}
	for _, key := range c.Given {
		given[key] = c.texts[key]
	}
	return given
}

// ReadValues returns the path of the configuration file, which need not exist, and the settings
// that it, the flags and the environment give. They need not be complete.
func ReadValues(flags *pflag.FlagSet) (path string, given Values, err error) {
	l, err := newLoader(flags)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return l.file.path, nil, err
	}
	c, err := l.read()
	if err != nil {
		return l.file.path, nil, err
	}
	return l.file.path, c.Values(), nil
}

// ReadFile returns the settings of a file alone.
func ReadFile(path string) (Values, error) {
	l := &loader{flags: pflag.NewFlagSet("", pflag.ContinueOnError), values: viper.New(), file: file{path: path}}
	if err := l.file.read(); err != nil {
		return nil, err
	}
	if err := l.file.mergeInto(l.values); err != nil {
		return nil, err
	}
	c, err := l.read()
	return c.Values(), err
}

// Check returns the configuration that a file with these values would give.
func (v Values) Check(addresses Addresses) (*Config, error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	AddFlags(flags)
	faults := []error{flags.Set("config", os.DevNull)}
	for _, key := range slices.Sorted(maps.Keys(v)) {
		faults = append(faults, flags.Set(key, v.First(key)))
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	return Load(flags, addresses)
}

// File returns the values in YAML, each with its explanation.
func (v Values) File(heading string) string {
	var out strings.Builder
	fmt.Fprintf(&out, "# %s\n# It is yours to edit: `kiln config template` lists every setting, "+
		"and `kiln config check` checks this file.\n", heading)
	for _, s := range settings() {
		values, isGiven := v[s.name]
		if !isGiven {
			continue
		}
		value := yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
		for _, item := range values {
			scalar := &yaml.Node{Kind: yaml.ScalarNode, Value: item}
			if s.shape == text || s.shape == list {
				scalar.SetString(item)
			}
			value.Content = append(value.Content, scalar)
		}
		if len(values) == 1 {
			value = *value.Content[0]
		}
		line, _ := yaml.Marshal(map[string]*yaml.Node{s.name: &value})
		fmt.Fprintf(&out, "\n# %s\n%s", strings.ReplaceAll(s.usage, "`", ""), line)
	}
	return out.String()
}

// IsSetting reports whether this program knows a key.
func IsSetting(key string) bool {
	return slices.ContainsFunc(settings(), func(s setting) bool { return s.name == key })
}
