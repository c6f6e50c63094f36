package remote

import (
	"context"
	"fmt"
	"io"
	"slices"

	"golang.org/x/time/rate"
)

// captureRate is in bytes a second. Without it, a tenant could send all of a Pod's traffic through the API server.
const captureRate = 2 << 20

// A throttle slows a capture down, and says so once.
type throttle struct {
	ctx        context.Context
	to, stderr io.Writer
	limiter    *rate.Limiter
	hasWarned  bool
}

func newThrottle(ctx context.Context, to, stderr io.Writer) *throttle {
	return &throttle{ctx: ctx, to: to, stderr: stderr, limiter: rate.NewLimiter(captureRate, captureRate)}
}

func (t *throttle) Write(content []byte) (written int, _ error) {
	for chunk := range slices.Chunk(content, largestChunk) {
		if !t.hasWarned && t.limiter.Tokens() < float64(len(chunk)) {
			fmt.Fprintf(t.stderr, "kiln: the Pod has over %d MiB/s of traffic, so the capture lacks packets\n", captureRate>>20)
			t.hasWarned = true
		}
		err := t.limiter.WaitN(t.ctx, len(chunk))
		if err == nil {
			_, err = t.to.Write(chunk)
		}
		if err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}
