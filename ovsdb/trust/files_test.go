package trust

import (
	"errors"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func TestCertificatesReadAsWindowsSavesThem(t *testing.T) {
	for name, saved := range map[string]encoding.Encoding{
		"UTF-8": unicode.UTF8BOM, "UTF-16": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	} {
		dir := t.TempDir()
		err := errors.Join(NewAuthority(dir, time.Hour), Issue(dir, "host", false, time.Hour))
		files := FilesOf(dir, "host")
		for _, path := range []string{files.Cert, files.Key, files.CA} {
			clean, readErr := os.ReadFile(path)
			text, encodeErr := saved.NewEncoder().String(strings.ReplaceAll(string(clean), "\n", "\r\n"))
			err = errors.Join(err, readErr, encodeErr, os.WriteFile(path, []byte(text), 0o600))
		}
		if err != nil {
			t.Fatal(err)
		}
		_, loadErr := Load(slog.New(slog.DiscardHandler), files, nil)
		err = errors.Join(loadErr, Issue(dir, "other", false, time.Hour))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
