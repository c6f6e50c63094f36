package appctl

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"runtime/metrics"
	"strings"
)

// WithCommon adds the commands that every daemon of Open vSwitch has.
func (c Commands) WithCommon(level *slog.LevelVar) Commands {
	// kiln logs to its standard error, opens the file of ACLs for each line, and holds no line back.
	nothing := Does(func() {})
	limits := Command{Usage: "[module]...", Run: nothing.Run}
	maps.Copy(c, Commands{
		"vlog/set": {Usage: "[spec]...", Run: func(_ context.Context, specs []string) (string, error) {
			return "", setLevel(level, specs)
		}},
		"vlog/list": Says(func() string { return listLevels(level.Level()) }),

		"vlog/reopen": nothing, "vlog/close": nothing, "vlog/disable-rate-limit": limits, "vlog/enable-rate-limit": limits,
		"memory/show": Says(showMemory),
	})
	return c
}

var levels = map[string]slog.Level{
	"off": slog.LevelError, "emer": slog.LevelError, "err": slog.LevelError, "warn": slog.LevelWarn, "info": slog.LevelInfo,
	"dbg": slog.LevelDebug,
}

// setLevel takes a module's or a destination's level as a wish to see more, and never hides the others' lines for it.
func setLevel(level *slog.LevelVar, specs []string) error {
	if len(specs) == 0 {
		level.Set(slog.LevelDebug)
	}
	for _, spec := range specs {
		wanted, isForAll := slog.LevelDebug, true
		words := strings.FieldsFunc(strings.ToLower(spec), func(c rune) bool { return strings.ContainsRune(" ,:\t", c) })
		for _, word := range words {
			named, isLevel := levels[word]
			switch {
			case word == "pattern" || word == "facility":
				return fmt.Errorf("kiln has no %s for its log: see the setting log-format", word)
			case isLevel:
				wanted = named
			case word != "any" && word != "file":
				isForAll = false
			}
		}
		if isForAll || wanted < level.Level() {
			level.Set(wanted)
		}
	}
	return nil
}

func listLevels(level slog.Level) string {
	name := map[slog.Level]string{slog.LevelDebug: "DBG", slog.LevelInfo: "INFO", slog.LevelWarn: "WARN", slog.LevelError: "ERR"}[level]
	const head = "                 console    syslog    file\n                 -------    ------    ------\n"
	return head + fmt.Sprintf("kiln               %-4s       OFF       %[1]s", name)
}

func showMemory() string {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/sched/goroutines:goroutines"}}
	metrics.Read(samples)
	return fmt.Sprintf("goroutines:%d heap-KB:%d", samples[1].Value.Uint64(), samples[0].Value.Uint64()>>10)
}

// insteadOf says what does the job of a command that only stock's daemons have.
func insteadOf(command string) string {
	switch family, _, _ := strings.Cut(command, "/"); {
	case family == "coverage", family == "stopwatch", family == "inc-engine":
		return "kiln's counts and times are metrics, such as kiln_round_seconds and kiln_rule_runs_total."
	case family == "lflow-cache", family == "parallel-build", strings.HasSuffix(command, "-threads"), family == "memory":
		return "kiln has nothing of that kind to tune."
	case family == "cluster":
		return "Use `kiln cluster`, and the setting raft-peers."
	case family == "ovsdb-server":
		return "Use `kiln db`, and the settings nb-listen and sb-listen."
	case family == "debug":
		return "Use `kiln flows`, `kiln trace` or `kiln topology`."
	}
	return "Use `kiln status` or `kiln diagnose`."
}
