package observe

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// A Tail picks from a run of overlapping reports the records that are new, or have grown.
type Tail struct {
	// shown has the counts of each host's last answer.
	shown map[string]map[string]uint64
	// heard has when each host last answered.
	heard map[string]time.Time
}

// NewTail returns one that has seen nothing.
func NewTail() *Tail {
	return &Tail{shown: map[string]map[string]uint64{}, heard: map[string]time.Time{}}
}

// News takes the next report.
func (t *Tail) News(report Report) (news []Record) {
	now := map[string]map[string]uint64{}
	for _, h := range report.Hosts {
		now[h.Name] = map[string]uint64{}
		t.heard[h.Name] = time.Now()
	}
	for _, r := range report.Records {
		key := fmt.Sprint(r.First.UnixNano(), r.From.Name, r.From.Address, r.To.Address, r.To.Port, r.Protocol,
			r.Verdict, r.Cause, r.Rule.Row, r.Service.Address, r.Service.Port)
		if t.shown[r.Host][key] != r.Count {
			news = append(news, r)
		}
		now[r.Host][key] = r.Count
	}
	maps.Copy(t.shown, now)
	return news
}

// HasHeardAll is false while a host that answered lately is silent, so that the next query can reach back for its records.
func (t *Tail) HasHeardAll(report Report) bool {
	const patience = 5 * time.Minute
	return !slices.ContainsFunc(report.Silent, func(s Silence) bool { return time.Since(t.heard[s.Host]) < patience })
}
