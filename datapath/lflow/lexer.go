package lflow

import (
	"cmp"
	"errors"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"net/netip"
	"strconv"
	"strings"

	"kiln/datapath/ether"
	"kiln/datapath/openflow"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	nameToken
	constantToken
	markToken
)

type token struct {
	kind     tokenKind
	text     string
	constant constant
}

// marks has each mark before those that it begins with.
var marks = strings.Fields("<-> == != <= >= && || .. -- < > ! = ( ) { } [ ] , ; :")

// A lexer holds one token. After its first error, it holds only the end.
type lexer struct {
	token
	rest string
	err  error
}

func (l *lexer) fail(format string, args ...any) {
	if l.err == nil {
		l.err = fmt.Errorf(format, args...)
	}
	l.token, l.rest = token{}, ""
}

func (l *lexer) unexpected(wanted string) {
	if l.kind == endToken {
		l.fail("expected %s at the end", wanted)
	} else {
		l.fail("expected %s, not %.40q", wanted, l.text)
	}
}

// accept moves past the token if it is the given mark or name.
func (l *lexer) accept(text string) bool {
	if l.text != text {
		return false
	}
	l.advance()
	return true
}

func (l *lexer) expect(text string) {
	if !l.accept(text) {
		l.unexpected(strconv.Quote(text))
	}
}

func (l *lexer) advance() {
	l.skipBlanks()
	l.token = (token{})
	if l.rest == "" {
		return
	}
	size, err := l.scan(l.rest)
	l.text, l.rest = l.rest[:size], l.rest[size:]
	if err != nil {
		l.fail("%w", err)
	}
}

func (l *lexer) skipBlanks() {
	for {
		switch {
		case l.rest == "" || l.rest[0] > '/':
			return
		case strings.IndexByte(" \t\r\n", l.rest[0]) >= 0:
			l.rest = l.rest[1:]
		case strings.HasPrefix(l.rest, "//"):
			_, l.rest, _ = strings.Cut(l.rest, "\n")
		case strings.HasPrefix(l.rest, "/*"):
			comment, rest, closed := strings.Cut(l.rest[2:], "*/")
			l.rest = rest
			if !closed || strings.Contains(comment, "\n") {
				l.fail("a comment does not end on its line")
			}
		default:
			return
		}
	}
}

func isDigit(c byte) bool    { return c >= '0' && c <= '9' }
func isLetter(c byte) bool   { return c|0x20 >= 'a' && c|0x20 <= 'z' || c == '_' }
func isHexDigit(c byte) bool { return isDigit(c) || c|0x20 >= 'a' && c|0x20 <= 'f' }

func nameLength(s string) (n int) {
	for n < len(s) && (isLetter(s[n]) || isDigit(s[n]) || s[n] == '.') {
		n++
	}
	return n
}

// isNumeric tells an address such as fe80::1 from a name.
func isNumeric(s string) bool {
	n := 0
	for n < len(s) && isHexDigit(s[n]) {
		n++
	}
	return isDigit(s[0]) || n > 0 && n < len(s) && s[n] == ':' || strings.HasPrefix(s, "::")
}

func (l *lexer) scan(s string) (size int, err error) {
	l.kind = constantToken
	switch c := s[0]; {
	case c == '"':
		return l.scanString(s)
	case c == '$' || c == '@':
		size = 1 + nameLength(s[1:])
		l.constant = (constant{form: formAddressSet, text: s[1:size]})
		if c == '@' {
			l.constant.form = formPortGroup
		}
		if size == 1 {
			err = fmt.Errorf("%c needs a name after it", c)
		}
		return size, err
	case c == '^':
		l.constant, size, err = scanVariable(s)
		return size, err
	case isNumeric(s):
		l.constant, size, err = scanNumber(s)
		return size, err
	case isLetter(c):
		l.kind = nameToken
		return nameLength(s), nil
	}
	for _, mark := range marks {
		if s[0] == mark[0] && strings.HasPrefix(s, mark) {
			l.kind = markToken
			return len(mark), nil
		}
	}
	return 0, fmt.Errorf("unexpected character at %.20q", s)
}

func (l *lexer) scanString(s string) (int, error) {
	for i := 1; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case '"':
			l.constant = stringConstant(s[1:i])
			l.constant.expands = strings.Contains(s[:i], "^")
			if strings.Contains(s[:i], `\`) {
				return i + 1, json.Unmarshal([]byte(s[:i+1]), &l.constant.text)
			}
			return i + 1, nil
		}
	}
	return 0, errors.New("a string does not end")
}

func scanNumber(s string) (c constant, size int, err error) {
	if c, size, err = scanInteger(s); err != nil || !strings.HasPrefix(s[size:], "/") || strings.HasPrefix(s[size:], "//") ||
		strings.HasPrefix(s[size:], "/*") {
		return c, size, err
	}
	mask, maskSize, err := scanInteger(s[size+1:])
	size += 1 + maskSize
	width := [formPortGroup + 1]int{formIPv4: 32, formIPv6: 128}[c.form]
	c.masked, c.mask = true, mask.value
	switch {
	case err != nil:
		return c, 0, err
	case mask.form == formDecimal && width > 0 && mask.value.Lo <= uint64(width):
		c.mask = openflow.PrefixMask(int(mask.value.Lo), width)
	case mask.form != c.form && (mask.form > formHex || c.form > formHex):
		return c, 0, fmt.Errorf("%s: the mask does not suit the value", s[:size])
	}
	// An address may come with its host bits, as in 10.0.0.1/24.
	if width == 0 && c.value.And(c.mask) != c.value {
		return c, 0, fmt.Errorf("%s: the value has bits outside the mask", s[:size])
	}
	c.value = c.value.And(c.mask)
	return c, size, nil
}

func scanInteger(s string) (c constant, size int, err error) {
	colons, dots := 0, 0
	for ; size < len(s); size++ {
		if s[size] == ':' {
			colons++
		} else if s[size] == '.' && !strings.HasPrefix(s[size:], "..") {
			dots++
		} else if !isDigit(s[size]) && !isLetter(s[size]) {
			break
		}
	}
	c, ok := integerOf(s[:size], colons, dots)
	if !ok {
		return c, 0, fmt.Errorf("%.60q is neither a number nor an address", s[:size])
	}
	return c, size, nil
}

func integerOf(text string, colons, dots int) (constant, bool) {
	if colons == len(ether.MAC{})-1 {
		if mac, err := ether.ParseMAC(text); err == nil {
			return macConstant(mac), true
		}
	}
	if colons+dots > 0 {
		addr, err := netip.ParseAddr(text)
		if err != nil {
			return constant{}, false
		}
		return addrConstant(addr), true
	}
	if digits, isHex := strings.CutPrefix(strings.ToLower(text), "0x"); isHex {
		const halfDigits = 16
		middle := max(0, len(digits)-halfDigits)
		high, highErr := strconv.ParseUint(cmp.Or(digits[:middle], "0"), 16, 64)
		low, lowErr := strconv.ParseUint(digits[middle:], 16, 64)
		return constant{form: formHex, value: openflow.Value{Hi: high, Lo: low}}, highErr == nil && lowErr == nil
	}
	n, err := strconv.ParseUint(text, 10, 64)
	return numberConstant(n), err == nil && (n == 0 || text[0] != '0')
}
