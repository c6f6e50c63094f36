package jsonrpc

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Message is a request (Method and ID), a notification (Method alone) or a
// reply (ID, and Result or Error). An Error alone says why the peer hangs up. Its parts are valid JSON, or nil where the
// member was absent or null.
type Message struct {
	ID     jsontext.Value
	Method string
	Params []jsontext.Value
	Result jsontext.Value
	Error  *Error
	Size   int // of the whole message, in bytes
	// Values is about how many the whole message has.
	Values int
	// AllParams is their array as it was sent. HasExcess means that Params lacks those beyond the connection's limit.
	AllParams jsontext.Value
	HasExcess bool
}

// Error is the reason why a request failed. Without details it travels as a
// bare string, which is the only form in which clients recognise "unknown
// method", "unknown monitor" and "canceled".
type Error struct {
	Name    string `json:"error"`
	Details string `json:"details"`
}

func (e *Error) Error() string {
	if e.Details == "" {
		return e.Name
	}
	return e.Name + ": " + e.Details
}

func (e *Error) appendJSON(b []byte) []byte {
	if e.Details == "" {
		return AppendString(b, e.Name)
	}
	b = AppendString(append(b, `{"error":`...), e.Name)
	b = AppendString(append(b, `,"details":`...), e.Details)
	return append(b, '}')
}

func parseError(text jsontext.Value) *Error {
	const longest = 1 << 20
	if len(text) > longest {
		return &Error{Name: string(text[:longest])}
	}
	e := new(Error)
	if json.Unmarshal(text, &e.Name) != nil && (json.Unmarshal(text, e) != nil || e.Name == "") {
		return &Error{Name: string(text)}
	}
	return e
}

// AppendString appends s as a JSON string, with any invalid UTF-8 replaced.
func AppendString(b []byte, s string) []byte {
	b, _ = jsontext.AppendQuote(b, s)
	return b
}

// Array returns the fragments of a JSON array of the given elements.
func Array(elements ...jsontext.Value) [][]byte {
	fragments := append(make([][]byte, 0, 2*len(elements)+2), []byte("["))
	for i, element := range elements {
		if i > 0 {
			fragments = append(fragments, []byte(","))
		}
		fragments = append(fragments, element)
	}
	return append(fragments, []byte("]"))
}

// NewDecoder reads text in place. As OVSDB asks, it allows a name to be
// repeated in an object.
func NewDecoder(text []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true))
}

func parseMessage(text []byte, values, maxParams int) (*Message, error) {
	p := messageParser{text: text, dec: NewDecoder(text), msg: &Message{Size: len(text), Values: values}, maxParams: maxParams}
	if err := p.parse(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrProtocol, err)
	}
	return p.msg, nil
}

type messageParser struct {
	text []byte
	dec  *jsontext.Decoder
	msg  *Message

	maxParams int
	hasMethod bool
}

func (p *messageParser) parse() error {
	if _, err := p.dec.ReadToken(); err != nil {
		return err
	}
	for {
		name, err := p.dec.ReadToken()
		if err != nil {
			return err
		}
		if name.Kind() == '}' {
			return p.check()
		}
		if err := p.member(name.String()); err != nil {
			return err
		}
	}
}

func (p *messageParser) member(name string) error {
	if name == "params" && p.dec.PeekKind() == '[' {
		return p.params()
	}
	value, err := p.value()
	if err != nil {
		return err
	}
	if value.Kind() == 'n' {
		value = nil
	}
	switch name {
	case "id":
		p.msg.ID = value
	case "result":
		p.msg.Result = value
	case "error":
		if value != nil {
			p.msg.Error = parseError(value)
		}
	case "method":
		if value.Kind() != '"' {
			return errors.New(`"method" is not a string`)
		}
		method, err := jsontext.AppendUnquote(nil, value)
		p.msg.Method, p.hasMethod = string(method), true
		return err
	case "params":
		if value != nil {
			return errors.New(`"params" is not an array`)
		}
	default:
		return fmt.Errorf("message has the unexpected member %.40q", name)
	}
	return nil
}

func (p *messageParser) params() error {
	if _, err := p.dec.ReadToken(); err != nil {
		return err
	}
	p.msg.Params, p.msg.HasExcess = nil, false
	start := p.dec.InputOffset() - 1
	for p.dec.PeekKind() != ']' {
		value, err := p.value()
		if err != nil {
			return err
		}
		if len(p.msg.Params) < p.maxParams {
			p.msg.Params = append(p.msg.Params, value)
		} else {
			p.msg.HasExcess = true
		}
	}
	_, err := p.dec.ReadToken()
	p.msg.AllParams = p.text[start:p.dec.InputOffset()]
	return err
}

// value returns the next value as a part of the message's text, which unlike
// the decoder's own result outlives the next read.
func (p *messageParser) value() (jsontext.Value, error) {
	value, err := p.dec.ReadValue()
	end := int(p.dec.InputOffset())
	return p.text[end-len(value) : end : end], err
}

func (p *messageParser) check() error {
	m := p.msg
	switch {
	case p.hasMethod && m.Method == "":
		return errors.New(`"method" is empty`)
	case p.hasMethod && (m.Result != nil || m.Error != nil):
		return errors.New("request has a result or an error")
	case !p.hasMethod && (m.ID == nil && m.Error == nil || m.Params != nil || (m.Result == nil) == (m.Error == nil)):
		return errors.New("message is neither a request nor a reply")
	}
	return nil
}
