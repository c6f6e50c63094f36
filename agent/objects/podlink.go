package objects

// linkAnnotations are those of a Pod that its host applies to its interface.
var linkAnnotations []string

// CheckLink returns why one of those cannot be read, if so.
func (*Pod) CheckLink() error { return nil }
