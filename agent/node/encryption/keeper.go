package encryption

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"kiln/agent/wait"
	"kiln/datapath/host"
	"kiln/datapath/wireguard"
)

var (
	errUserspace = errors.New("the userspace datapath of Open vSwitch sends tunnels past the kernel's WireGuard: " +
		"load the module openvswitch, and make the bridge anew")
	errOffload = errors.New("with hw-offload the network card sends tunnels past the kernel's WireGuard: " +
		"turn that off, in kiln and in Open vSwitch's other_config, and restart ovs-vswitchd")
)

// Tunnels is what the host's own are like.
type Tunnels struct {
	Ports                                []uint16
	IsOverIPv6, IsUserspace, IsOffloaded bool
	// HasAllPeers means that a peer which the Device was not given may go.
	HasAllPeers bool
}

// A Keeper holds the host's stage and key, on disk and in the kernel. It is for one goroutine.
type Keeper struct {
	Device *wireguard.Device

	log *slog.Logger
	dir string
	progress
	key, nextKey  wireguard.Key
	keyGeneration int
	saved         record
	// public belongs to announced, and is costly to work out in each round.
	announced, public wireguard.Key
	// reached is the stage that the kernel was last known to be in. hasRemains means that it may have something to remove.
	reached    wireguard.Stage
	hasRemains bool
	// inability is why the kernel has not reached the stage.
	inability error
	due       time.Time
}

// NewKeeper goes on from the record in a directory. A host that may have been encrypting does so until it is told otherwise.
func NewKeeper(log *slog.Logger, dir string) *Keeper {
	r, err := readRecord(dir)
	hasDevice, _ := host.HasLink(wireguard.Link)
	k := &Keeper{Device: wireguard.NewDevice(), log: log, dir: dir, saved: r}
	if err != nil && (hasDevice || !errors.Is(err, fs.ErrNotExist)) {
		log.Warn("the record of encryption is of no use, so the host encrypts with a new key", "cause", err)
		r = record{IsEnabled: true, Stage: wireguard.On}
	}
	k.isEnabled, k.stage = r.IsEnabled, r.Stage
	k.key, k.nextKey, k.keyGeneration = r.Key, r.NextKey, r.KeyGeneration
	return k
}

// Advance decides on the stage and the key. Published is the announcement that the other hosts can see.
func (k *Keeper) Advance(now time.Time, c Cluster, published wireguard.Announcement) {
	before := k.stage
	k.advance(now, c, k.Device.HasMetAll(), k.inability != nil)
	k.due = k.deadline
	if k.stage != before {
		k.log.Info("the encryption of tunnels has changed", "stage", k.stage)
		k.due = now
	}
	var none wireguard.Key
	switch {
	case k.stage == wireguard.Off:
		k.key, k.nextKey, k.keyGeneration = none, none, 0
	case k.key == none:
		k.key, k.keyGeneration = newKey(), c.Setting.KeyGeneration
	case k.nextKey != none:
		if published.Key == k.nextKey.PublicKey() {
			k.log.Info("the host has a new key for its tunnels", "generation", k.keyGeneration)
			k.key, k.nextKey = k.nextKey, none
			k.due = now
		}
	case c.IsCurrent && c.Setting.HasKeyGeneration && c.Setting.KeyGeneration != k.keyGeneration:
		k.nextKey, k.keyGeneration = newKey(), c.Setting.KeyGeneration
	}
}

func newKey() (key wireguard.Key) {
	_, _ = rand.Read(key[:]) // it never fails
	return key
}

// Apply saves what Advance has decided, and gives it to the kernel.
func (k *Keeper) Apply(t Tunnels) error {
	saveErr := k.save()
	var err error
	switch {
	case k.stage == wireguard.Off:
		k.reached, k.inability = wireguard.Off, nil
		return errors.Join(saveErr, k.removeRemains())
	case t.IsUserspace:
		k.reached, err = wireguard.Off, errUserspace
	case t.IsOffloaded:
		k.reached, err = wireguard.Off, errOffload
	default:
		config := wireguard.Config{Stage: k.stage, PrivateKey: k.key, Ports: t.Ports, IsOverIPv6: t.IsOverIPv6}
		err = k.Device.Sync(config, t.HasAllPeers)
		k.due = wait.Earlier(k.due, k.Device.Due())
	}
	k.hasRemains = true
	if err == nil {
		k.reached = k.stage
	}
	// A repair that fails leaves in place what has worked.
	k.inability = nil
	if k.reached < k.stage {
		k.inability = err
		err = fmt.Errorf("this host cannot encrypt, so it has no tunnels rather than ones in clear: %w", err)
	}
	return errors.Join(saveErr, err)
}

func (k *Keeper) save() error {
	r := record{IsEnabled: k.isEnabled, Stage: k.stage, Key: k.key, NextKey: k.nextKey, KeyGeneration: k.keyGeneration}
	if r == k.saved || r.Stage == wireguard.Off {
		return nil
	}
	err := r.write(k.dir)
	if err != nil {
		return fmt.Errorf("its key cannot be saved, so after a reboot this host may send in clear until it reaches the Southbound: %w", err)
	}
	k.saved = r
	return nil
}

// removeRemains takes the record away last, so that the next process finishes what this one has not.
func (k *Keeper) removeRemains() error {
	if !k.hasRemains && k.saved.Stage == wireguard.Off {
		return nil
	}
	k.Device.Close()
	err := wireguard.Remove()
	if err == nil {
		err = record{}.write(k.dir)
	}
	if err == nil {
		k.hasRemains, k.saved = false, record{}
	}
	return err
}

// Announcement returns what the others are to know.
func (k *Keeper) Announcement() wireguard.Announcement {
	switch {
	case k.stage == wireguard.Off:
		return wireguard.Announcement{}
	case k.inability != nil:
		return wireguard.Announcement{IsUnable: true}
	}
	newest := cmp.Or(k.nextKey, k.key)
	if newest != k.announced {
		k.announced, k.public = newest, newest.PublicKey()
	}
	return wireguard.Announcement{Stage: k.stage, Key: k.public, KeyGeneration: k.keyGeneration}
}

// Due returns when to call Advance and Apply again, though nothing has changed, or zero.
func (k *Keeper) Due() time.Time { return k.due }
