package admission

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"

	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/trust"
)

const (
	tokenPrefix = "kiln1"
	secretSize  = 16
	idSize      = 4
)

var tokenAlphabet = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// A Token lets a host join. Its text is kiln1.ID.BODY, where the body is the
// secret, the fingerprint, the remotes and a checksum, in base 32.
type Token struct {
	ID        string
	Authority trust.Fingerprint
	Remotes   []string
	secret    []byte
}

func randomBytes(size int) []byte {
	b := make([]byte, size)
	rand.Read(b)
	return b
}

func newToken(authority trust.Fingerprint, remotes []string) Token {
	return Token{ID: hex.EncodeToString(randomBytes(idSize)), Authority: authority, Remotes: remotes, secret: randomBytes(secretSize)}
}

func hashOf(secret []byte) string {
	sum := sha256.Sum256(secret)
	return hex.EncodeToString(sum[:])
}

// String leaves the secret out.
func (t Token) String() string { return "token " + t.ID }

// Text is for the operator alone.
func (t Token) Text() string {
	fingerprint, _ := hex.DecodeString(string(t.Authority))
	remotes := strings.ReplaceAll(strings.Join(t.Remotes, ","), "ssl:", "")
	body := slices.Concat(t.secret, fingerprint, []byte(remotes))
	return tokenPrefix + "." + t.ID + "." + tokenAlphabet.EncodeToString(slices.Concat(body, checksum(t.ID, body)))
}

func checksum(id string, body []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(slices.Concat([]byte(id), body)))
}

// Errors never quote a token.
var (
	errNoToken = errors.New("that is no token: expected one that begins with " + tokenPrefix + ". from `kiln token create`")
	errDamaged = errors.New("the token is damaged or cut short: copy the whole of it again")
)

// IDIn takes an id, or as much of a token as has it.
func IDIn(text string) string {
	id, _, _ := strings.Cut(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), tokenPrefix+"."), ".")
	return id
}

var comments = regexp.MustCompile(`#.*`)

// ParseToken takes a token in any case, in quotes, and over several lines.
func ParseToken(text string) (Token, error) {
	text = comments.ReplaceAllString(text, "")
	text = strings.Trim(strings.ToLower(strings.Join(strings.Fields(text), "")), `"'`)
	rest, isToken := strings.CutPrefix(text, tokenPrefix+".")
	if !isToken {
		return Token{}, errNoToken
	}
	id, encoded, _ := strings.Cut(rest, ".")
	body, err := tokenAlphabet.DecodeString(encoded)
	end := len(body) - crc32.Size
	if err != nil || end <= secretSize+sha256.Size || !bytes.Equal(body[end:], checksum(id, body[:end])) {
		return Token{}, errDamaged
	}
	t := Token{ID: id, secret: body[:secretSize], Authority: trust.Fingerprint(hex.EncodeToString(body[secretSize:][:sha256.Size]))}
	for address := range strings.SplitSeq(string(body[secretSize+sha256.Size:end]), ",") {
		t.Remotes = append(t.Remotes, "ssl:"+address)
	}
	if _, err := jsonrpc.ParseRemotes(t.Remotes...); err != nil {
		return Token{}, errDamaged
	}
	return t, nil
}
