package observe

import (
	"fmt"
	"strconv"
	"strings"

	"kiln/agent/objects"
)

// String is like "NetworkPolicy default/web (no ingress rule allows it)".
func (r Rule) String() string {
	if r.Words == "" {
		return r.Object
	}
	return r.Object + " (" + r.Words + ")"
}

// String names a Pod by its path, anything else with its kind, and what has no name by its address.
func (e End) String() string {
	switch {
	case e.Name == "":
		return e.Address.String()
	case e.Kind == string(objects.KindPod) || e.Kind == KindPort:
		return e.Path()
	}
	return strings.ToLower(e.Kind) + "/" + e.Path()
}

func (e End) withPort() string {
	switch {
	case e.Port == 0:
		return e.String()
	case e.Name == "" && e.Address.Is6():
		return fmt.Sprintf("[%v]:%d", e.Address, e.Port)
	}
	return e.String() + ":" + strconv.Itoa(int(e.Port))
}

// Connection is like "default/stranger → default/web:80 tcp".
func (r Record) Connection() string {
	text := r.From.String() + " → " + r.To.withPort() + " " + r.Protocol
	if r.Service.Address.IsValid() && r.Service.Address != r.To.Address {
		text += " via " + r.Service.withPort()
	}
	return text
}

// Fate is like "dropped by NetworkPolicy default/web (no ingress rule allows it)".
func (r Record) Fate() string {
	verdict := string(r.Verdict)
	switch {
	case r.Cause == NoBackend && r.Rule.Object == "":
		return verdict + ": it has no backend"
	case r.Cause == NoRoute:
		return fmt.Sprintf("%s by the %s, which has no route to %v", verdict, r.Rule.Object, r.To.Address)
	case r.Cause == NoPort:
		return fmt.Sprintf("%s by the %s, on which no enabled port has its destination MAC", verdict, r.Rule.Object)
	case r.Cause == NoConnection:
		return verdict + ": it belongs to no open connection"
	case r.Rule.Object == "":
		return verdict
	}
	return verdict + " by " + r.Rule.String()
}
