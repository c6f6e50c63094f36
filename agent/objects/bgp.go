package objects

// Announcement says which hosts announce an address by BGP.
type Announcement string

// The announcements. With any other value of AnnotationBGP, none does.
const (
	NotAnnounced Announcement = ""
	ByAll        Announcement = "cluster"
	ByItsHost    Announcement = "local"
)

// ParseAnnouncement reads a value of AnnotationBGP.
func ParseAnnouncement(text string) Announcement {
	return map[string]Announcement{"true": ByAll, string(ByAll): ByAll, string(ByItsHost): ByItsHost}[text]
}

// Announcement returns what the object's own annotation asks for.
func (m *Meta) Announcement() Announcement { return ParseAnnouncement(m.Annotations[AnnotationBGP]) }
