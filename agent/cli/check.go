package cli

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"kiln/agent"
	"kiln/agent/health"
	"kiln/agent/node/recorder"
	"kiln/config"
)

// checkConfig fails with the faults, and only prints the notices.
func checkConfig(cmd *cobra.Command, _ []string) error {
	cfg, err := config.Load(cmd.Flags(), agent.Addresses{})
	if err != nil {
		return err
	}
	_, tlsErr := agent.LoadTLS(cfg, slog.New(slog.DiscardHandler))
	count, problems, err := agent.CheckObjects(cmd.Context(), cfg)
	faults := []error{tlsErr, err, checkObserveFile(cfg.ObserveFile)}
	for _, p := range problems {
		if p.Severity == health.Notice {
			fmt.Fprintf(cmd.OutOrStdout(), "notice: %s: %s\n", p.Subject, p.Message)
		} else {
			faults = append(faults, fmt.Errorf("%s: %s", p.Subject, p.Message))
		}
	}
	err = errors.Join(faults...)
	if err == nil {
		fmt.Fprintf(cmd.OutOrStdout(), "ok: roles %v, %d objects in manifests\n", cfg.Roles, count)
	}
	return err
}

func checkObserveFile(path string) error {
	if path == "" {
		return nil
	}
	err := recorder.CheckFile(path)
	if err != nil {
		return fmt.Errorf("observe-file: %w", err)
	}
	return nil
}
