package setup

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
)

const unit = "kiln.service"

func systemctl(ctx context.Context, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, "systemctl", append(args, unit)...).CombinedOutput()
	text := strings.TrimSpace(string(out))
	if err != nil {
		return "", fmt.Errorf("systemctl %s %s: %w: %s", strings.Join(args, " "), unit, err, text)
	}
	return text, nil
}

func unitProperty(ctx context.Context, name string) (string, error) {
	return systemctl(ctx, "show", "--value", "--property="+name)
}

// isUnitRunning also counts a unit that is between two starts.
func isUnitRunning(ctx context.Context) bool {
	state, err := unitProperty(ctx, "ActiveState")
	return err == nil && state != "inactive" && state != "failed"
}

func startUnit(ctx context.Context) error {
	if _, err := systemctl(ctx, "enable", "--now"); err != nil {
		return fmt.Errorf("kiln does not start, and `journalctl -u kiln` says why: %w", err)
	}
	return nil
}

// disableUnit also stops it. A host without the unit has nothing to stop.
func disableUnit(ctx context.Context) error {
	if state, _ := unitProperty(ctx, "LoadState"); state != "loaded" {
		return nil
	}
	_, err := systemctl(ctx, "disable", "--now")
	return err
}
