package openflow

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"
)

func TestPatienceDependsOnWhatTheProcessDoes(t *testing.T) {
	for name, c := range map[string]struct {
		at       func(probe int) process
		messages int
		want     time.Duration
	}{
		"stopped":            {func(int) process { return process{isKnown: true, isStopped: true} }, 200_000, 3 * time.Second},
		"asleep":             {func(int) process { return process{isKnown: true} }, 200_000, 10 * time.Second},
		"starved":            {func(int) process { return process{isKnown: true, isRunnable: true} }, 0, 2 * time.Minute},
		"at a large bundle":  {func(i int) process { return process{isKnown: true, cpuTime: fmt.Sprint(i)} }, 200_000, 320 * time.Second},
		"unseen":             {func(int) process { return process{} }, 0, 10 * time.Second},
		"unseen at a bundle": {func(int) process { return process{} }, 200_000, 210 * time.Second},
	} {
		var quiet silence
		var err error
		for i := 0; err == nil && i < 1000; i++ {
			err = quiet.extend(c.at(i), c.messages)
		}
		if quiet.length != c.want || !errors.Is(err, ErrSilent) {
			t.Errorf("%s: %v after %v, want %v", name, err, quiet.length, c.want)
		}
	}
	if own := observe(os.Getpid()); !own.isKnown || own.isStopped || observe(0).isKnown {
		t.Errorf("this process is %+v", own)
	}
}
