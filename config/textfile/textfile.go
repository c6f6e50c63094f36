// Package textfile reads what people and their editors write.
package textfile

import (
	"bytes"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Plain returns a text in UTF-8 without byte order marks, also if Windows has saved it as UTF-16.
func Plain(content []byte) []byte {
	plain, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return content
	}
	// Files that were joined have a mark where each began.
	return bytes.ReplaceAll(plain, []byte("\n\ufeff"), []byte("\n"))
}

// Read returns a file as Plain does.
func Read(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	return Plain(content), err
}
