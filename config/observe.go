package config

import (
	"fmt"
	"slices"
)

func parseObserve(c *Config, values []string) error {
	c.Observe = values[0]
	if !slices.Contains([]string{"off", "drops", "all"}, c.Observe) {
		return fmt.Errorf("expected off, drops or all, not %.40q", c.Observe)
	}
	return nil
}
