package config

import (
	"bytes"
	"cmp"
	"encoding/json" //nolint:depguard // for the type of viper's errors
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"

	"kiln/config/textfile"
)

// A file is a configuration file, kept so that a fault can name its line.
type file struct {
	path    string
	content []byte
}

func (f *file) read() (err error) {
	f.content, err = textfile.Read(f.path)
	return err
}

func (f *file) mergeInto(values *viper.Viper) error {
	format := strings.ToLower(filepath.Ext(f.path))
	if format == ".toml" || format == ".json" {
		values.SetConfigType(format[1:])
		return f.locate(values.ReadConfig(bytes.NewReader(f.content)))
	}
	var settings map[string]any
	if err := f.decodeYAML(&settings); err != nil {
		return err
	}
	return values.MergeConfigMap(settings)
}

// decodeYAML takes the one document that is not empty. A library would take the first, and say nothing of the rest.
func (f *file) decodeYAML(into any) error {
	ahead := yaml.NewDecoder(bytes.NewReader(f.content))
	decoder := yaml.NewDecoder(bytes.NewReader(f.content))
	decoder.KnownFields(true)
	for found := false; ; {
		var document yaml.Node
		err := ahead.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case document.Content[0].Tag == "!!null":
			err = decoder.Decode(&document)
		case found:
			return fmt.Errorf("%s:%d: a second document begins here, and the settings must all be in one", f.path, document.Content[0].Line)
		case document.Content[0].Kind != yaml.MappingNode:
			return fmt.Errorf("%s:%d: expected settings, each as key: value", f.path, document.Content[0].Line)
		default:
			found = true
			err = decoder.Decode(into)
		}
		if err != nil {
			line, cause := SplitYAMLError(err, 1)
			return fmt.Errorf("%s:%d: %s", f.path, line, cause)
		}
	}
}

type tomlError interface {
	error
	Position() (line, column int)
}

var yamlPlace = regexp.MustCompile(`(?s)^yaml: (?:unmarshal errors:\s*)?(?:line (\d+): )?(.*)`)

// SplitYAMLError returns the line that the YAML library names, or else fallback, and the cause alone.
func SplitYAMLError(err error, fallback int) (line int, cause string) {
	parts := yamlPlace.FindStringSubmatch(err.Error())
	if parts == nil {
		return fallback, err.Error()
	}
	line, _ = strconv.Atoi(parts[1])
	return cmp.Or(line, fallback), parts[2]
}

// locate puts the file and the line before the error of the JSON or TOML parser, which may be nil.
func (f *file) locate(err error) error {
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%s: %w", f.placeAt(int(syntax.Offset)-1), syntax)
	} else if toml, ok := errors.AsType[tomlError](err); ok {
		line, _ := toml.Position()
		return fmt.Errorf("%s:%d: %w", f.path, line, toml)
	}
	return fmt.Errorf("%s: %w", f.path, cmp.Or(errors.Unwrap(err), err))
}

func (f *file) placeAt(offset int) string {
	return fmt.Sprintf("%s:%d", f.path, 1+bytes.Count(f.content[:min(max(offset, 0), len(f.content))], []byte("\n")))
}

// placeOf finds a key in any of the three formats, as their parsers keep no lines.
func (f *file) placeOf(key string) string {
	found := regexp.MustCompile(`(?im)^([^#\n]*[{,])?[ \t\["']*` + regexp.QuoteMeta(key) + `["' \t]*[:=.\]]`).FindIndex(f.content)
	if found == nil {
		return f.path
	}
	return f.placeAt(found[0])
}
