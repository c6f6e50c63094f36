package objects

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// The annotations of a Pod that its host applies to its interface.
const (
	AnnotationPortMirror = annotationPrefix + "mirror"
	AnnotationLatency    = annotationPrefix + "latency"
	AnnotationJitter     = annotationPrefix + "jitter"
	AnnotationQueueLimit = annotationPrefix + "limit"
	AnnotationLoss       = annotationPrefix + "loss"
)

var linkAnnotations = []string{AnnotationPortMirror, AnnotationLatency, AnnotationJitter, AnnotationQueueLimit, AnnotationLoss}

const (
	// MostDelayedPackets is how many a host holds back for one namespace. No container is charged for their memory.
	MostDelayedPackets = 10_000
	usualQueueLimit    = 1000
	longestDelayMillis = 10_000
)

// An Impairment makes a Pod's link worse on purpose. The zero value is none.
type Impairment struct {
	Latency, Jitter time.Duration
	// Limit is the packets that may wait, and Loss a percentage.
	Limit int
	Loss  float64
}

// Delays reports whether packets have to wait.
func (i Impairment) Delays() bool { return i.Latency+i.Jitter > 0 }

// Impairment returns none if any of its annotations cannot be read.
func (p *Pod) Impairment() (Impairment, error) {
	latency, latencyErr := p.number(AnnotationLatency, longestDelayMillis, "milliseconds")
	jitter, jitterErr := p.number(AnnotationJitter, longestDelayMillis, "milliseconds")
	limit, limitErr := p.number(AnnotationQueueLimit, MostDelayedPackets, "packets")
	loss, lossErr := p.number(AnnotationLoss, 100, "percent")
	err := cmp.Or(latencyErr, jitterErr, limitErr, lossErr)
	if err != nil || latency+jitter+limit+loss == 0 {
		return Impairment{}, err
	}
	return Impairment{
		Latency: time.Duration(latency * float64(time.Millisecond)),
		Jitter:  time.Duration(jitter * float64(time.Millisecond)),
		Limit:   cmp.Or(int(limit), usualQueueLimit),
		Loss:    loss,
	}, nil
}

func (p *Pod) number(key string, most float64, unit string) (float64, error) {
	text := strings.TrimSpace(p.Annotations[key])
	if text == "" {
		return 0, nil
	}
	value, err := strconv.ParseFloat(text, 64)
	isInRange := 0 <= value && value <= most // which NaN is not
	if err != nil || !isInRange {
		return 0, fmt.Errorf("%s: %.40q is not a number of %s from 0 to %v", key, text, unit, most)
	}
	return value, nil
}

// IsMirrored reports whether the host is to get copies of the Pod's packets.
func (p *Pod) IsMirrored() bool { return p.Annotations[AnnotationPortMirror] == "true" }

// CheckLink returns why one of those annotations cannot be read, if so.
func (p *Pod) CheckLink() error {
	text := p.Annotations[AnnotationPortMirror]
	if text != "" && text != "true" && text != "false" {
		return fmt.Errorf("%s: %.40q is neither true nor false", AnnotationPortMirror, text)
	}
	_, err := p.Impairment()
	return err
}

// AtPort returns the Pod with the annotations of the interface that has a logical port in the usual place.
func (p *Pod) AtPort(name string) *Pod {
	provider, isFurther := strings.CutPrefix(name, p.PortName()+".")
	if isFurther {
		view := &Pod{Meta: p.Meta, Spec: p.Spec, Provider: provider}
		view.Annotations = map[string]string{}
		TakeProvider(view.Annotations, p.Annotations, provider)
		return view
	}
	network, _ := p.DefaultNetwork()
	if network == nil {
		return p
	}
	view, _ := p.OnDefaultNetwork(network.Network()+".ovn", p.Annotations[AnnotationSubnet])
	return view
}

// StartsDormant reports whether the Pod's port may carry nothing until a machine has migrated into it.
func (p *Pod) StartsDormant() bool {
	return p.Annotations[AnnotationActivation] != "" || p.Labels["kubevirt.io/migrationJobUID"] != ""
}

// AwaitsRARPKey, among an interface's external_ids, keeps it from carrying anything until it has sent a RARP.
// There the state lasts as long as the interface, whatever becomes of the databases.
const AwaitsRARPKey = "kiln/awaits-rarp"

// AwaitsRARP reports whether its new interface does. That of a machine waits only as the target of a migration.
func (p *Pod) AwaitsRARP() bool { return p.Annotations[AnnotationActivation] != "" && !p.IsMachine() }
