package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
)

const defaultFile = "/etc/kiln/kiln.yaml"

// AddFlags declares the flags that Load reads.
func AddFlags(flags *pflag.FlagSet) {
	flags.String("config", "", "configuration `FILE` in YAML, TOML or JSON (default "+defaultFile+", if it exists)")
	for _, s := range settings() {
		switch s.shape {
		case truth:
			flags.Bool(s.name, false, s.usage)
		case list:
			flags.StringSlice(s.name, splitList(s.initial), s.usage)
		default:
			flags.String(s.name, s.initial, s.usage)
		}
	}
}

func splitList(value string) (items []string) {
	for item := range strings.SplitSeq(value, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

type loader struct {
	flags  *pflag.FlagSet
	values *viper.Viper
	file   file
}

func variableOf(key string) string {
	return "KILN_" + strings.ToUpper(strings.ReplaceAll(key, "-", "_"))
}

// Load returns the settings, or an error with a line for each fault that says
// where the value came from.
func Load(flags *pflag.FlagSet, addresses Addresses) (*Config, error) {
	l, err := newLoader(flags)
	if err != nil {
		return nil, err
	}
	c, err := l.read()
	if err != nil {
		return nil, err
	}
	return c, errors.Join(l.check(c, addresses)...)
}

// LoadEach is Load for settings that are not yet complete. It does not check how they go together.
func LoadEach(flags *pflag.FlagSet) (*Config, error) {
	l, err := newLoader(flags)
	if err != nil {
		return nil, err
	}
	return l.read()
}

// read takes each setting by itself.
func (l *loader) read() (*Config, error) {
	c := &Config{texts: map[string][]string{}}
	faults := l.unknownKeys()
	for _, s := range settings() {
		values, err := s.shape.read(l.values.Get(s.name))
		if len(values) == 0 {
			values = splitList(s.initial)
		} else if l.values.IsSet(s.name) {
			c.Given = append(c.Given, s.name)
		}
		c.texts[s.name] = values
		if err == nil && len(values) > 0 {
			err = s.apply(c, values)
		}
		faults = append(faults, l.blame(s.name, err))
	}
	return c, errors.Join(faults...)
}

// Lookup returns the one setting, a list with commas, that `kiln run` would use with these flags.
// A default file that cannot be read is passed over, so that status still works.
func Lookup(flags *pflag.FlagSet, key string) (string, error) {
	l, err := newLoader(flags)
	if err != nil && l.file.path != defaultFile {
		return "", err
	}
	if values, err := list.read(l.values.Get(key)); err == nil && l.values.GetString(key) == "" {
		return strings.Join(values, ","), nil
	}
	return l.values.GetString(key), nil
}

func newLoader(flags *pflag.FlagSet) (*loader, error) {
	l := &loader{flags: flags, values: viper.New()}
	l.values.SetEnvPrefix("kiln")
	l.values.SetEnvKeyReplacer(strings.NewReplacer("-", "_"))
	l.values.AutomaticEnv()
	if err := l.values.BindPFlags(flags); err != nil {
		return l, err
	}
	named := l.values.GetString("config")
	l.file.path = cmp.Or(named, defaultFile)
	err := l.file.read()
	if named == "" && errors.Is(err, fs.ErrNotExist) {
		return l, nil
	}
	if err != nil {
		return l, fmt.Errorf("read the configuration: %w", err)
	}
	return l, l.file.mergeInto(l.values)
}

func (l *loader) unknownKeys() (faults []error) {
	var unknown []string
	names := Names()
	for _, path := range l.values.AllKeys() {
		if key, _, _ := strings.Cut(path, "."); !slices.Contains(names, key) && (l.flags.Lookup(key) == nil || l.values.InConfig(key)) {
			unknown = append(unknown, key)
		}
	}
	slices.Sort(unknown)
	for _, key := range slices.Compact(unknown) {
		faults = append(faults, fmt.Errorf("%s: %s: unknown key: expected one of %s", l.file.placeOf(key), key, strings.Join(names, ", ")))
	}
	return faults
}

// blame puts the place of a setting's value before an error, which may be nil.
func (l *loader) blame(key string, err error) error {
	switch {
	case err == nil:
		return nil
	case !l.flags.Changed(key) && os.Getenv(variableOf(key)) != "":
		return fmt.Errorf("%s (%s): %w", variableOf(key), key, err)
	case !l.flags.Changed(key) && l.values.InConfig(key):
		return fmt.Errorf("%s: %s: %w", l.file.placeOf(key), key, err)
	}
	return fmt.Errorf("--%s: %w", key, err)
}

func (s shape) read(value any) (values []string, err error) {
	switch v := value.(type) {
	case nil:
		return nil, nil
	case string:
		if s == list || v == "" {
			return splitList(v), nil
		}
		return []string{v}, nil
	case bool:
		if s == truth {
			return []string{fmt.Sprint(v)}, nil
		}
	case int, int64, uint64:
		if s == number {
			return []string{fmt.Sprint(v)}, nil
		}
	case float64: // any number in JSON
		if s == number {
			return []string{strconv.FormatFloat(v, 'f', -1, 64)}, nil
		}
	case []string:
		return splitList(strings.Join(v, ",")), nil
	case []any:
		for _, item := range v {
			if text, ok := item.(string); ok {
				values = append(values, text)
			}
		}
		if s == list && len(values) == len(v) {
			return s.read(values)
		}
	}
	return nil, fmt.Errorf("expected %s, not %v",
		[...]string{"a string", "a string with commas, or a list of strings", "true or false", "a number"}[s], value)
}

// Names returns those of all settings.
func Names() (names []string) {
	for _, s := range settings() {
		names = append(names, s.name)
	}
	return names
}

// LookupNetworks is Lookup for a setting that has networks.
func LookupNetworks(flags *pflag.FlagSet, key string) (networks []netip.Prefix, _ error) {
	text, err := Lookup(flags, key)
	if err != nil {
		return nil, err
	}
	for _, s := range settings() {
		if s.name == key && text == "" {
			text = s.initial
		}
	}
	for word := range strings.SplitSeq(text, ",") {
		network, err := netip.ParsePrefix(strings.TrimSpace(word))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		networks = append(networks, network.Masked())
	}
	return networks, nil
}
