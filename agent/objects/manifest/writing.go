package manifest

import (
	"bytes"
	"cmp"
)

const (
	stillOpen = "it is still open for writing, so what it declared before stays in force"
	cutShort  = "it was cut short in the middle of a line, so what it declared before stays. If it is whole, end it with a line break"
)

// HoldUnfinished counts a file as broken while some program is writing it, or has left it cut
// short, as half of a manifest may well be valid. before is the reading that is in force, and may be nil.
func (d *Directory) HoldUnfinished(before *Directory, events *Events) {
	events.update(d)
	d.findDeleted(before)
	before = cmp.Or(before, &Directory{})
	d.parsed = before.parsed
	for name, content := range d.files {
		last := before.files[name]
		if last != nil && bytes.Equal(last, content) && !before.unsure[name] {
			continue
		}
		if last == nil {
			last = before.whole[name]
		}
		switch state := events.stateOf(d.pathOf(name)); {
		case state == beingWritten:
			d.failures[name] = stillOpen
		case isCutShort(content, last):
			d.failures[name] = cutShort
		default:
			if state == unsure {
				d.unsure[name] = true
			}
			continue
		}
		d.whole[name] = last
		delete(d.files, name)
	}
}

// isCutShort reports whether a file is now only its own beginning, and ends in a line that had more, above more lines.
func isCutShort(content, last []byte) bool {
	lost, ok := bytes.CutPrefix(last, content)
	if !ok || isBlank(content) || bytes.HasSuffix(content, newline) {
		return false
	}
	rest, further, _ := bytes.Cut(lost, newline)
	return !isBlank(rest) && !isBlank(further)
}
