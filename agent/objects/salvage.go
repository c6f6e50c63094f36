package objects

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// mostFlaws keeps a condition's message small enough to be stored.
const mostFlaws = 100

// Strictness says what becomes of a field that a type lacks.
type Strictness bool

// A field that a type lacks is passed over, or is a flaw.
const (
	Lenient Strictness = false
	Strict  Strictness = true
)

// Salvage decodes as much of a JSON value as it can, and returns a flaw for each part that is lost,
// with its place below path. A list keeps its length, so that the places stay true.
func Salvage(path string, text []byte, into any, strictness Strictness) []FieldError {
	s := salvager{strictness: strictness}
	s.decode(path, text, reflect.ValueOf(into).Elem())
	if s.count > mostFlaws {
		s.flaws.add(path, fmt.Errorf("has %d more flaws", s.count-mostFlaws))
	}
	return s.flaws
}

type salvager struct {
	strictness Strictness
	flaws      fieldErrors
	count      int
}

func (s *salvager) lose(path string, cause error) {
	s.count++
	if s.count <= mostFlaws {
		s.flaws.add(path, cause)
	}
}

func (s *salvager) decode(path string, text jsontext.Value, into reflect.Value) {
	err := json.Unmarshal(text, into.Addr().Interface(), json.RejectUnknownMembers(bool(s.strictness)))
	if err == nil {
		return
	}
	into.SetZero()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		s.lose(path, fmt.Errorf("is not valid JSON: %w", syntax.Err))
		return
	}
	t := into.Type()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	_, decodesItself := reflect.New(t).Interface().(json.Unmarshaler)
	switch kind := text.Kind(); {
	case kind == '{' && !decodesItself && (t.Kind() == reflect.Struct || t.Kind() == reflect.Map):
		s.decodeMembers(path, text, into)
	case kind == '[' && t.Kind() == reflect.Slice:
		s.decodeElements(path, text, into)
	case into.Kind() == reflect.String && kind != '{' && kind != '[':
		// A label's value that lacks its quotes still says which Pods are meant.
		into.SetString(string(text))
		s.lose(path, fmt.Errorf("%w: put %.40s in quotes", StringField.Expected(), text))
	default:
		s.lose(path, expected(t, text))
	}
}

func (s *salvager) decodeElements(path string, text jsontext.Value, into reflect.Value) {
	var elements []jsontext.Value
	err := json.Unmarshal(text, &elements)
	if err != nil {
		s.lose(path, errors.New("is not valid JSON"))
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), len(elements), len(elements)))
	for i, element := range elements {
		s.decode(fmt.Sprintf("%s[%d]", path, i), element, into.Index(i))
	}
}

func (s *salvager) decodeMembers(path string, text jsontext.Value, into reflect.Value) {
	var members Fields
	err := json.Unmarshal(text, &members)
	if err != nil {
		s.lose(path, errors.New("is not valid JSON"))
		return
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	if into.Kind() == reflect.Map {
		s.decodeMap(path, members, into)
		return
	}
	fields := map[string]reflect.Value{}
	others := findFields(into, fields)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		field, isKnown := fields[name]
		switch {
		case isKnown:
			s.decodeField(below(path, name), members[name], field)
		case others != nil && *others == nil:
			*others = Fields{name: members[name]}
		case others != nil:
			(*others)[name] = members[name]
		case s.strictness == Strict:
			s.lose(below(path, name), ErrUnknownField)
		}
	}
}

func (s *salvager) decodeMap(path string, members Fields, into reflect.Value) {
	into.Set(reflect.MakeMap(into.Type()))
	for _, name := range slices.Sorted(maps.Keys(members)) {
		value := reflect.New(into.Type().Elem()).Elem()
		s.decode(below(path, name), members[name], value)
		into.SetMapIndex(reflect.ValueOf(name).Convert(into.Type().Key()), value)
	}
}

// decodeField keeps a selector of namespaces of which nothing is left from selecting all: one typo would close every tenant.
func (s *salvager) decodeField(path string, text jsontext.Value, into reflect.Value) {
	before := s.count
	s.decode(path, text, into)
	name := path[strings.LastIndexByte(path, '.')+1:]
	if s.count == before || !strings.HasPrefix(name, "namespace") {
		return
	}
	switch field := into.Addr().Interface().(type) {
	case *Selector:
		field.noneIfEmpty()
	case **Selector:
		(*field).noneIfEmpty()
	case *[]Selector:
		for i := range *field {
			(*field)[i].noneIfEmpty()
		}
	}
}

func (s *Selector) noneIfEmpty() {
	if s != nil && len(s.MatchLabels)+len(s.MatchExpressions) == 0 {
		s.MatchExpressions = []Requirement{{Key: NameLabel, Operator: "DoesNotExist"}}
	}
}

// findFields adds those of a struct by their names in JSON, and returns the one that takes all others, if any.
func findFields(of reflect.Value, fields map[string]reflect.Value) (others *Fields) {
	for field, value := range of.Fields() {
		switch name, options, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case !field.IsExported() || name == "-":
		case field.Type == reflect.TypeFor[Fields]():
			others = value.Addr().Interface().(*Fields)
		case options == "embed":
			findFields(value, fields)
		default:
			fields[name] = value
		}
	}
	return others
}

func below(path, name string) string {
	return strings.TrimPrefix(fmt.Sprintf("%s.%.100s", path, name), ".")
}

// expected says what should stand in the place of a value.
func expected(t reflect.Type, text jsontext.Value) error {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[PortRef]():
		return fmt.Errorf("expected a name, or a number from 0 to 65535, not %.40s", text)
	case kind == reflect.Uint16:
		return fmt.Errorf("expected a number from 0 to 65535, not %.40s", text)
	case kind == reflect.Int || kind == reflect.Int64:
		return fmt.Errorf("expected a number that is whole, not %.40s", text)
	case kind == reflect.String:
		return StringField.Expected()
	case kind == reflect.Bool:
		return fmt.Errorf("%w, not %.40s", BoolField.Expected(), text)
	case kind == reflect.Slice:
		return ListField.Expected()
	}
	return MapField.Expected()
}
