package declare

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Parse reads a declaration. It checks the syntax; Schema checks the meaning.
func Parse(text string) (*Database, error) {
	db := new(Database)
	for i, line := range strings.Split(text, "\n") {
		if err := db.parseLine(line); err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	if db.Name == "" {
		return nil, errNoDatabase
	}
	return db, nil
}

var errNoDatabase = errors.New(`a declaration starts with "database NAME VERSION"`)

func (db *Database) parseLine(line string) error {
	line, _, _ = strings.Cut(line, "#")
	words := strings.Fields(line)
	switch {
	case len(words) == 0:
		return nil
	case db.Name == "":
		if len(words) != 3 || words[0] != "database" {
			return errNoDatabase
		}
		db.Name, db.Version = words[1], words[2]
		return nil
	case line[0] == ' ' || line[0] == '\t':
		if len(db.Tables) == 0 {
			return fmt.Errorf("column %s is in no table", words[0])
		}
		return db.Tables[len(db.Tables)-1].addColumn(words[0], words[1:])
	case words[0] == "table" && len(words) > 1:
		return db.addTable(words[1], words[2:])
	}
	return fmt.Errorf(`expected "table NAME" or an indented column, found %q`, words[0])
}

func (db *Database) addTable(name string, words []string) error {
	if slices.ContainsFunc(db.Tables, func(t *Table) bool { return t.Name == name }) {
		return fmt.Errorf("table %s is declared twice", name)
	}
	t := &Table{Name: name}
	for _, word := range words {
		switch keyword, arg := splitWord(word); {
		case word == "root":
			t.Root = true
		case keyword == "index" && arg != "":
			t.Indexes = append(t.Indexes, strings.Split(arg, ","))
		case keyword == "max":
			n, err := strconv.Atoi(arg)
			if err != nil || n < 1 {
				return fmt.Errorf("table %s: %s needs a positive number", name, word)
			}
			t.MaxRows = n
		default:
			return fmt.Errorf("table %s: expected root, max(N) or index(COLUMNS), found %q", name, word)
		}
	}
	db.Tables = append(db.Tables, t)
	return nil
}

func (t *Table) addColumn(name string, words []string) error {
	if slices.ContainsFunc(t.Columns, func(c *Column) bool { return c.Name == name }) {
		return fmt.Errorf("column %s is declared twice", name)
	}
	c := &Column{Name: name}
	if err := c.parse(words); err != nil {
		return fmt.Errorf("column %s: %w", name, err)
	}
	t.Columns = append(t.Columns, c)
	return nil
}

func (c *Column) parse(words []string) error {
	words, err := c.parseShape(words)
	if err != nil {
		return err
	}
	bases := []*Base{&c.Key}
	if c.Shape == Map {
		bases = append(bases, &c.Value)
	}
	for _, base := range bases {
		if len(words) == 0 {
			return errors.New("a type is missing")
		}
		if *base, err = parseBase(words[0]); err != nil {
			return err
		}
		words = words[1:]
	}
	for _, word := range words {
		switch word {
		case "ephemeral":
			c.Ephemeral = true
		case "immutable":
			c.Immutable = true
		default:
			return fmt.Errorf("expected ephemeral or immutable, found %q", word)
		}
	}
	return nil
}

// parseShape consumes the first word if it is a shape, and returns the rest.
func (c *Column) parseShape(words []string) (rest []string, err error) {
	if len(words) == 0 {
		return nil, nil
	}
	keyword, arg := splitWord(words[0])
	switch {
	case words[0] == "optional":
		c.Shape = Optional
	case keyword == "set":
		c.Shape = Set
	case keyword == "map":
		c.Shape = Map
	default:
		return words, nil
	}
	c.Size, err = parseRange(arg)
	return words[1:], err
}

func parseBase(word string) (Base, error) {
	switch keyword, arg := splitWord(word); {
	case word == "boolean" || word == "real" || word == "uuid":
		return Base{Type: word}, nil
	case keyword == "integer" || keyword == "string":
		bounds, err := parseRange(arg)
		return Base{Type: keyword, Bounds: bounds}, err
	case keyword == "enum" && arg != "":
		return Base{Type: "string", Enum: strings.Split(arg, "|")}, nil
	case (keyword == "ref" || keyword == "weak") && arg != "":
		return Base{Type: "uuid", RefTable: arg, Weak: keyword == "weak"}, nil
	}
	return Base{}, fmt.Errorf("%q is not a type", word)
}

func parseRange(text string) (Range, error) {
	if text == "" {
		return Range{}, nil
	}
	low, high, ok := strings.Cut(text, "..")
	lower, okLow := parseBound(low)
	upper, okHigh := parseBound(high)
	if !ok || !okLow || !okHigh {
		return Range{}, fmt.Errorf("%q is not a range such as 1..9, 1.. or ..9", text)
	}
	return Range{lower, upper}, nil
}

func parseBound(text string) (*int64, bool) {
	if text == "" {
		return nil, true
	}
	n, err := strconv.ParseInt(text, 10, 64)
	return &n, err == nil
}

// splitWord splits "keyword(arg)". Any other word is a keyword as it stands.
func splitWord(word string) (keyword, arg string) {
	keyword, rest, _ := strings.Cut(word, "(")
	if arg, ok := strings.CutSuffix(rest, ")"); ok {
		return keyword, arg
	}
	return word, ""
}
