package embedded

import (
	"errors"
	"maps"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"kiln/agent/objects"
)

// The store keeps these among a row's annotations, and hands them out as fields of objects.Meta.
const (
	// flawsNote marks content that is invalid, and lists the flaws that its spec alone does not show.
	flawsNote = "kiln/flaws"
	// refusalNote is on valid content that stays in place of an invalid edit, and says why.
	refusalNote = "kiln/refused"
)

var allowAnyText = jsontext.AllowInvalidUTF8(true)

type storedFlaw struct {
	Field string `json:"field"`
	Cause string `json:"cause"`
}

// withNote sets a note, or with no text removes it. The annotations are shared, and so are copied.
func (c content) withNote(name, text string) content {
	if old, has := c.annotations[name]; old == text && has == (text != "") {
		return c
	}
	annotations := map[string]string{}
	maps.Copy(annotations, c.annotations)
	annotations[name] = text
	if text == "" {
		delete(annotations, name)
	}
	c.annotations = annotations
	return c
}

// withoutNotes keeps an author from writing them.
func (c content) withoutNotes() content { return c.withNote(flawsNote, "").withNote(refusalNote, "") }

func (c content) withFlaws(flaws []objects.FieldError) content {
	var list []storedFlaw
	for _, flaw := range flaws {
		list = append(list, storedFlaw{Field: flaw.Field, Cause: flaw.Err.Error()})
	}
	text, _ := json.Marshal(list, allowAnyText)
	return c.withNote(flawsNote, string(text))
}

func (c content) isInvalid() bool { return c.annotations[flawsNote] != "" }

// takeNotes moves the notes from the annotations to their fields.
func takeNotes(meta *objects.Meta) {
	var list []storedFlaw
	if text := meta.Annotations[flawsNote]; text != "" {
		_ = json.Unmarshal([]byte(text), &list)
	}
	known := map[string]bool{}
	for _, flaw := range meta.Flaws {
		known[flaw.Field] = true
	}
	for _, flaw := range list {
		if !known[flaw.Field] {
			meta.Flaws = append(meta.Flaws, objects.FieldError{Field: flaw.Field, Err: errors.New(flaw.Cause)})
		}
	}
	meta.RefusedEdit = meta.Annotations[refusalNote]
	if meta.RefusedEdit != "" {
		meta.Disagreement = "" // it is only an echo of the refusal
	}
	delete(meta.Annotations, flawsNote)
	delete(meta.Annotations, refusalNote)
}
