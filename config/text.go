package config

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// PlainText returns a file in UTF-8 without a byte order mark, also if Windows has saved it as UTF-16.
func PlainText(content []byte) []byte {
	plain, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return content
	}
	return plain
}
