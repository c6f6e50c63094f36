package remote

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// The commands that are more than a command line of kiln.
const (
	// Capture takes a Pod as NAMESPACE/NAME, and CapturePort any port of a Node.
	Capture, CapturePort = "capture", "capture-port"
	// Backup lists the databases, or with an argument gives one of them.
	Backup = "db-backup"
	// Plan takes its files as input.
	Plan = "plan"
)

// place is where a command runs, unless the request names a Node.
type place int

const (
	onCentre place = iota
	// onDatabase is the centre, of which zones have none.
	onDatabase
	// onArgument is the centre, but in zones the Node that the first argument names.
	onArgument
	// onSource is the centre, but in zones the Node at which a trace begins.
	onSource
	onPod
	onNode
)

// A command is what a request may ask for. Its name is that of its Ticket.
type command struct {
	place place
	// flags are all that it takes. None may name a remote, or any file but standard input.
	flags []string
	// tool is the stock program that it is, if any.
	tool string
	// changes means that it must not run twice for one wish.
	changes bool
	// atOnce is how many may run in one Pod, for one namespace.
	atOnce   int
	lifetime time.Duration
}

// Those that are heavy load whole databases.
const usual, heavy = 8, 2

const usualLifetime = 10 * time.Minute

var commands = map[string]command{
	"status":   {place: onArgument, flags: []string{"output", "json", "wait", "timeout", "check", "cluster", "all"}},
	"diagnose": {place: onCentre, flags: []string{"output", "zones"}, atOnce: heavy},
	"trace":    {place: onSource, flags: []string{"output", "verbose", "ipv6", "via"}, atOnce: heavy},
	"topology": {place: onDatabase, flags: []string{"output"}, atOnce: heavy},
	"flows":    {place: onArgument, flags: []string{"output"}, atOnce: heavy},
	"reach":    {place: onCentre, flags: []string{"output", "from", "to", "port", "blocked"}, atOnce: 1},
	Plan: {
		place: onCentre, atOnce: 1,
		flags: []string{"output", "filename", "namespace", "transaction", "delete", "prune", "fail-on", "seen"},
	},
	"get":             {place: onCentre, flags: []string{"output", "namespace", "all-namespaces"}, atOnce: heavy},
	"suggest":         {place: onCentre, flags: []string{"output", "since", "staged"}, atOnce: heavy},
	"chassis-list":    {place: onDatabase, flags: []string{"output"}, atOnce: heavy},
	"chassis-drain":   {place: onArgument, flags: []string{"force", "timeout"}, changes: true},
	"chassis-undrain": {place: onArgument, changes: true},
	"chassis-delete":  {place: onDatabase, flags: []string{"force"}, changes: true},
	"chassis-accept":  {place: onNode, changes: true},
	Capture:           {place: onPod, flags: []string{"count"}, lifetime: time.Hour},
	CapturePort:       {place: onNode, flags: []string{"count"}, lifetime: time.Hour},
	Backup:            {place: onDatabase, flags: []string{"allow-stale"}, atOnce: heavy},
	"nbctl":           {place: onDatabase, tool: "ovn-nbctl", changes: true},
	"sbctl":           {place: onDatabase, tool: "ovn-sbctl", changes: true},
	"vsctl":           {place: onNode, tool: "ovs-vsctl", changes: true},
	"ofctl":           {place: onNode, tool: "ovs-ofctl", changes: true},

	"observe": {place: onCentre, lifetime: time.Hour, flags: []string{
		"output", "dropped", "allowed", "verdict", "cause", "pod", "from", "to", "namespace", "address", "port", "protocol", "service",
		"rule", "host", "since", "until", "limit", "rules", "follow",
	}},
}

// Commands returns the names of all commands, which are the names that RBAC grants.
func Commands() []string { return slices.Sorted(maps.Keys(commands)) }

// MostInput bounds Request.Input, and mostRequest the whole.
const MostInput, mostRequest = 128 << 10, 256 << 10

// A Request is a command line.
type Request struct {
	Command string            `json:"command"`
	Flags   map[string]string `json:"flags,omitempty"`
	Args    []string          `json:"args,omitempty"`
	// Node is where it is to run, if not in its usual place.
	Node string `json:"node,omitempty"`
	// Input is the standard input of a tool.
	Input []byte `json:"input,omitempty"`
	// Key is the one to which the answer is sealed. It is new for each request, which also keeps others from guessing one by its digest.
	Key []byte `json:"key"`
}

// Check refuses all that the table of commands does not allow.
func (r Request) Check() error {
	c, isKnown := commands[r.Command]
	if !isKnown {
		return fmt.Errorf("the cluster's kiln has no command %.40q for a kubeconfig", r.Command)
	}
	for _, flag := range slices.Sorted(maps.Keys(r.Flags)) {
		if !slices.Contains(c.flags, flag) {
			return fmt.Errorf("the flag %.40q does not go with a kubeconfig", flag)
		}
	}
	switch {
	case r.Node != "" && len(validation.IsDNS1123Subdomain(r.Node)) > 0:
		return fmt.Errorf("%.80q is not the name of a Node", r.Node)
	case c.place == onNode && r.Node == "":
		return errors.New("this runs on one Node: name it with --node")
	case len(r.Input) > 0 && c.tool == "" && r.Command != Plan:
		return errors.New("only a tool takes input")
	case r.Command == Plan && r.Flags["filename"]+r.Flags["transaction"] != "-":
		return errors.New("a plan takes its files as input")
	case len(r.Input) > MostInput:
		return fmt.Errorf("the input has more than %d bytes", MostInput)
	case (r.Command == Capture || r.Command == CapturePort) && len(r.Args) != 1, r.Command == Backup && len(r.Args) > 1:
		return errors.New("expected one argument")
	case r.Command == Capture:
		return checkPod(r.Args[0])
	}
	return nil
}

func checkPod(path string) error {
	namespace, name, _ := strings.Cut(path, "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("expected a Pod as NAMESPACE/NAME, not %.80q", path)
	}
	return nil
}

// ticket returns the one that a checked request needs. Home is kiln's namespace.
func (r Request) ticket(home string) ticketKey {
	if r.Command == Capture {
		namespace, _, _ := strings.Cut(r.Args[0], "/")
		return ticketKey{namespace: namespace, name: r.Command}
	}
	return ticketKey{namespace: home, name: r.Command}
}

// commandLine returns kiln's arguments. Nothing that the user wrote can become another flag.
func (r Request) commandLine(runDir string) []string {
	line := append(strings.Split(r.Command, "-"), "--run-dir="+runDir)
	for _, flag := range slices.Sorted(maps.Keys(r.Flags)) {
		line = append(line, "--"+flag+"="+r.Flags[flag])
	}
	return slices.Concat(line, []string{"--"}, r.Args)
}

func (c command) slots() int              { return cmp.Or(c.atOnce, usual) }
func (c command) patience() time.Duration { return cmp.Or(c.lifetime, usualLifetime) }

// FlagsOf returns those that a command takes.
func FlagsOf(command string) []string { return commands[command].flags }
