package embedded

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"kiln/agent/objects"
)

// A reading works out what one host declares now, from its source and from what it declared before.
type reading struct {
	*objects.Source
	before, now map[objects.Key]declaration
	// fresh has those that a manifest has in valid form.
	fresh map[objects.Key]bool
}

// declarationsOf also returns how many objects stay for each blank file or directory.
func declarationsOf(source *objects.Source, before map[objects.Key]declaration) (map[objects.Key]declaration, map[string]int, error) {
	r := reading{Source: source, before: followRenames(source, before), now: map[objects.Key]declaration{}, fresh: map[objects.Key]bool{}}
	invalid := map[objects.Key]objects.Declaration{}
	for _, d := range slices.Backward(source.Invalid) {
		invalid[d.Object.Key()] = d
	}
	r.keepBroken(invalid)
	for _, d := range source.Manifests {
		key := d.Object.Key()
		// Of two files, the one that was in force stays so, unless what it has is invalid.
		if chosen, isTaken := r.now[key]; isTaken && !chosen.isInvalid() && !r.replaces(d) {
			continue
		}
		err := r.declare(d)
		if err != nil {
			return nil, nil, err
		}
		r.fresh[key] = true
	}
	kept := r.keepBlank(invalid)
	for _, object := range source.BuiltIn {
		if chosen, isTaken := r.now[object.Key()]; isTaken && !chosen.isInvalid() {
			continue
		}
		err := r.declare(objects.Declaration{Object: object})
		if err != nil {
			return nil, nil, err
		}
	}
	r.takeInvalid(invalid)
	return r.now, kept, nil
}

// followRenames moves what a broken or blank file has kept to that file's new name. If nobody saw it move, its fault tells.
func followRenames(source *objects.Source, before map[objects.Key]declaration) map[objects.Key]declaration {
	if source.Has == nil || len(source.BrokenFiles)+len(source.Blank) == 0 {
		return before
	}
	byFault := map[string]string{}
	for file, fault := range source.BrokenFiles {
		if fault != "" {
			byFault[strings.TrimPrefix(fault, file)] = file
		}
	}
	moved := maps.Clone(before)
	for key, old := range before {
		to := cmp.Or(source.Renamed[old.file], byFault[strings.TrimPrefix(old.annotations[refusalNote], old.file)])
		if to != "" && old.file != "" && !source.Has(old.file) {
			old.file = to
			moved[key] = old
		}
	}
	return moved
}

// replaces reports whether a declaration is the first in the file that was in force.
func (r reading) replaces(d objects.Declaration) bool {
	key := d.Object.Key()
	return d.File == r.before[key].file && (!r.fresh[key] || r.now[key].file != d.File)
}

func (r reading) declare(d objects.Declaration) error {
	c, err := contentOf(d.Object)
	if flaws := d.Object.Metadata().Flaws; len(flaws) > 0 {
		c = c.withFlaws(flaws)
	}
	r.now[d.Object.Key()] = declaration{host: r.Host, file: d.File, content: c}
	return err
}

func (r reading) keepBroken(invalid map[objects.Key]objects.Declaration) {
	for key, old := range r.before {
		fault, isBroken := r.BrokenFiles[old.file]
		if fault != "" && !old.isInvalid() {
			old.content = old.withNote(refusalNote, fault)
		}
		if old.file != "" && (r.Unreadable || isBroken || invalid[key].File == old.file) {
			r.now[key] = old
		}
	}
}

func (r reading) keepBlank(invalid map[objects.Key]objects.Declaration) map[string]int {
	isBlank, kept := map[string]bool{}, map[string]int{}
	for _, place := range r.Blank {
		isBlank[place] = true
	}
	for key, old := range r.before {
		if _, isTaken := r.now[key]; isTaken || old.file == "" {
			continue
		}
		// It has moved to another file, and is invalid there.
		if d, ok := invalid[key]; ok {
			old.file = d.File
			r.now[key] = old
			continue
		}
		place := old.file
		for !isBlank[place] && place != filepath.Dir(place) {
			place = filepath.Dir(place)
		}
		if isBlank[place] && old.file != r.Deleted {
			old.content = old.withNote(refusalNote, "")
			r.now[key] = old
			kept[place]++
		}
	}
	return kept
}

// takeInvalid notes on a valid version that its edit is refused, and publishes what restricts and has had none.
func (r reading) takeInvalid(invalid map[objects.Key]objects.Declaration) {
	type kindIn struct {
		kind objects.Kind
		file string
	}
	// An invalid object whose name is in doubt may be an edit of one that its file no longer seems to have.
	missed := map[kindIn]bool{}
	for key, d := range r.now {
		if _, isInvalid := invalid[key]; !isInvalid && !r.fresh[key] && !d.isInvalid() {
			missed[kindIn{kind: key.Kind, file: d.file}] = true
		}
	}
	for key, d := range invalid {
		chosen, isTaken := r.now[key]
		meta := d.Object.Metadata()
		switch {
		case r.fresh[key]:
		case isTaken && !chosen.isInvalid():
			chosen.content = chosen.withNote(refusalNote, d.Fault)
			r.now[key] = chosen
		// Policies select a Namespace by its labels.
		case !key.Kind.Restricts() && key.Kind != objects.KindNamespace || strings.Contains(key.Namespace+key.Name, "/"):
		case isTaken || !d.MayBeMisnamed || !missed[kindIn{kind: key.Kind, file: d.File}]:
			written := content{labels: meta.Labels, annotations: meta.Annotations, spec: d.Spec}
			r.now[key] = declaration{host: r.Host, file: d.File, content: written.withFlaws(meta.Flaws).withNote(refusalNote, d.Fault)}
		}
	}
}
