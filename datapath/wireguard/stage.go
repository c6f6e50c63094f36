package wireguard

import (
	"fmt"
	"slices"
	"strings"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
)

// A Stage is how far a host has come in encrypting. Two hosts that are at most one stage apart lose no packet between them.
type Stage int

// The stages, in order.
const (
	// Off has no device.
	Off Stage = iota
	// Listening takes packets in both forms, and sends in clear.
	Listening
	// Sending takes both, and sends only encrypted ones.
	Sending
	// On drops those in clear.
	On
)

var stageNames = []string{Off: "off", Listening: "listening", Sending: "sending", On: "on"}

func (s Stage) String() string { return stageNames[s] }

// MarshalText gives the name.
func (s Stage) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText takes the name.
func (s *Stage) UnmarshalText(text []byte) error {
	at := slices.Index(stageNames, string(text))
	if at < 0 {
		return fmt.Errorf("%.20q is no stage of encryption", text)
	}
	*s = Stage(at)
	return nil
}

// Key is a private or a public one.
type Key = wgtypes.Key

// An Announcement is what a host tells the others. The zero one is also that of a host which knows nothing of encryption.
type Announcement struct {
	Stage Stage
	// Key is public. KeyGeneration is the setting for which it was made.
	Key           Key
	KeyGeneration int
	// IsUnable means that the host is to encrypt and cannot, and so has no tunnels. It then has nothing else.
	IsUnable bool
}

const unable = "unable"

// String returns a text like "on KEY 0", or nothing for the zero Announcement.
func (a Announcement) String() string {
	switch {
	case a.IsUnable:
		return unable
	case a.Stage == Off:
		return ""
	}
	return fmt.Sprintf("%v %v %d", a.Stage, a.Key, a.KeyGeneration)
}

// ParseAnnouncement takes a host whose text it cannot read to be unable, so that nothing is sent to it. It ignores further words.
func ParseAnnouncement(text string) (a Announcement) {
	if text == "" {
		return a
	}
	var stage, key string
	_, err := fmt.Fscan(strings.NewReader(text), &stage, &key, &a.KeyGeneration)
	if err == nil {
		err = a.Stage.UnmarshalText([]byte(stage))
	}
	if err == nil {
		a.Key, err = wgtypes.ParseKey(key)
	}
	if err != nil || a.Stage == Off || a.Key == (Key{}) {
		return Announcement{IsUnable: true}
	}
	return a
}
