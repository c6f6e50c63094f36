package derive

// A schedule is the part of a rule that is free of type parameters.
type schedule struct {
	id     uint16
	name   string
	rank   rank
	source *stage
	// tasks is by the keys of the source.
	tasks column[task]
	queue []ref
	// body is given a key and its place in the source.
	body func(r *Run, key, place ref)
	// done, if set, follows each run of a key that does not panic, and the key's end.
	done func(key ref, isPresent bool)
}

// A task is what one rule's run at one key left behind.
type task struct {
	reads, emitted   ref
	queued, troubled bool
}

func (s *schedule) start(name string, at rank) {
	e := s.source.engine
	s.id, s.name, s.rank = uint16(len(e.rules)), name, at
	e.rules = append(e.rules, s)
	s.source.rules = append(s.source.rules, s)
}

func (s *schedule) enqueue(key ref) {
	t := s.tasks.at(key)
	if !t.queued {
		t.queued = true
		s.queue = append(s.queue, key)
		s.source.engine.due[s.rank] = true
	}
}

func (s *schedule) settle() {
	for _, key := range s.queue {
		s.run(key)
	}
	s.queue = drain(s.queue)
}

func (s *schedule) run(key ref) {
	r := &s.source.engine.run
	place := s.source.places.get(key)
	r.begin(s, key)
	hasPanicked := place != 0 && !s.attempt(r, key, place)
	for i := range r.problems {
		if r.problems[i].subject == "" {
			r.problems[i].subject = s.source.subjectAt(key)
		}
	}
	r.end(hasPanicked)
	if !hasPanicked && s.done != nil {
		s.done(key, place != 0)
	}
}

func (s *schedule) attempt(r *Run, key, place ref) (completed bool) {
	defer func() {
		if cause := recover(); cause != nil {
			r.problems = append(r.problems, problem{message: describePanic(s.name, cause), isPanic: true})
		}
	}()
	if r.engine.BeforeRun != nil {
		r.engine.BeforeRun(s.name, s.source.subjectAt(key))
	}
	s.body(r, key, place)
	return true
}
