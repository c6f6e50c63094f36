package migrate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kiln/agent/wait"
)

const (
	// The namespace is fixed, so that commands with different flags meet too.
	leasesPath, leaseName = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases", "kiln-migrate"
	leasePath             = leasesPath + "/" + leaseName
	// Another command takes a Lease that has not changed for leaseTime on its own clock. The holder stops
	// after holdTime without a renewal, which leaves its last writes time to end.
	leaseTime, holdTime, leaseRenewal = 15 * time.Second, 10 * time.Second, time.Second
)

// ErrLocked means that another command is at work.
var ErrLocked = errors.New("another `kiln migrate` is running")

var errLockLost = errors.New("the command has stopped, as it could not renew the Lease " + leaseName)

type lease struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name    string `json:"name"`
		UID     string `json:"uid,omitempty"`
		Version string `json:"resourceVersion,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Holder  string `json:"holderIdentity"`
		Seconds int    `json:"leaseDurationSeconds"`
		Renewed string `json:"renewTime,omitempty"`
	} `json:"spec"`
}

// exclusively runs work while no other command can. Its context also ends if the lock is lost.
func (c *Cluster) exclusively(ctx context.Context, work func(context.Context) error) error {
	held, err := c.lock(ctx)
	if err != nil {
		return err
	}
	locked, unlock := context.WithCancelCause(context.WithoutCancel(ctx))
	working, stop := context.WithCancel(ctx)
	defer stop()
	c.locked = locked
	var renewer sync.WaitGroup
	renewer.Go(func() {
		unlock(c.renew(locked, held))
		stop()
	})
	err = work(working)
	if err != nil {
		err = errors.Join(err, context.Cause(locked))
	}
	unlock(nil)
	renewer.Wait()
	// If this fails, the Lease runs out.
	_ = c.release(context.WithoutCancel(ctx), held)
	return err
}

// regardless is for a step within exclusively that must be taken after an interrupt too. If the lock is lost, it takes that again.
func (c *Cluster) regardless(ctx context.Context, step func(context.Context) error) error {
	if c.locked.Err() == nil {
		return step(c.locked)
	}
	ctx = context.WithoutCancel(ctx)
	return steps(
		func() error { return c.await(ctx, func() error { return unlessGone(c.API.Get(ctx, leasePath, nil)) }) },
		func() error { return c.exclusively(ctx, step) })
}

// lock makes a Lease of its own, so that the UID tells it from any earlier or later one.
func (c *Cluster) lock(ctx context.Context) (held lease, _ error) {
	err := c.removeAbandoned(ctx)
	if err != nil {
		return held, err
	}
	host, _ := os.Hostname() // it only helps to find the command
	held.APIVersion, held.Kind, held.Metadata.Name = "coordination.k8s.io/v1", "Lease", leaseName
	held.Spec.Holder = fmt.Sprintf("pid %d on %s", os.Getpid(), host)
	held.Spec.Seconds = int(leaseTime.Seconds())
	err = c.API.Create(ctx, leasesPath, held, &held)
	if apierrors.IsAlreadyExists(err) {
		return held, ErrLocked
	}
	return held, err
}

// removeAbandoned deletes the Lease of a command that was killed.
func (c *Cluster) removeAbandoned(ctx context.Context) error {
	var first lease
	err := c.API.Get(ctx, leasePath, &first)
	if err != nil {
		return unlessGone(err)
	}
	c.say("waiting up to %v to see whether the command with %.100q still runs", leaseTime, first.Spec.Holder)
	for began := time.Now(); time.Since(began) < leaseTime; {
		if !wait.Pause(ctx, leaseRenewal/2) {
			return ctx.Err()
		}
		var now lease
		err := c.API.Get(ctx, leasePath, &now)
		if err != nil {
			return unlessGone(err)
		}
		if now != first {
			return fmt.Errorf("%w, with %.100q: wait for it, or interrupt it", ErrLocked, now.Spec.Holder)
		}
	}
	err = c.deleteLease(ctx, fmt.Sprintf(`{"resourceVersion": %q}`, first.Metadata.Version))
	if apierrors.IsConflict(err) {
		return ErrLocked
	}
	return unlessGone(err)
}

// renew returns nil once ctx ends.
func (c *Cluster) renew(ctx context.Context, held lease) error {
	for until := time.Now().Add(holdTime); wait.Pause(ctx, leaseRenewal); {
		began := time.Now()
		patch := members{
			"metadata": members{"uid": held.Metadata.UID},
			"spec":     members{"renewTime": began.UTC().Format("2006-01-02T15:04:05.000000Z")},
		}
		limited, cancel := context.WithDeadline(ctx, until)
		err := c.API.Patch(limited, leasePath, patch, nil)
		cancel()
		isTaken := apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.IsInvalid(err)
		if err == nil {
			until = began.Add(holdTime)
		} else if isTaken || !time.Now().Before(until) {
			return fmt.Errorf("%w: %w", errLockLost, err)
		}
	}
	return nil
}

func (c *Cluster) release(ctx context.Context, held lease) error {
	return c.deleteLease(ctx, fmt.Sprintf(`{"uid": %q}`, held.Metadata.UID))
}

func (c *Cluster) deleteLease(ctx context.Context, preconditions string) error {
	request := c.API.REST.Delete().AbsPath(leasePath).SetHeader("Content-Type", "application/json").Timeout(holdTime)
	return request.Body([]byte(`{"preconditions": ` + preconditions + `}`)).Do(ctx).Error()
}
