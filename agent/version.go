package agent

import (
	"runtime/debug"
	"strings"
)

// Release is also the first heading of CHANGELOG.md, and the chart's version.
const Release = "0.1.0"

// Version returns the release. A build that is not at its tag adds the commit's time and id, so that a later one sorts later.
func Version() string {
	const plain = "v" + Release
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == plain {
		return plain
	}
	stamps := map[string]string{}
	for _, setting := range info.Settings {
		stamps[setting.Key] = setting.Value
	}
	commit := stamps["vcs.revision"]
	if commit == "" {
		return plain
	}
	digits := strings.NewReplacer("-", "", ":", "", "T", "", "Z", "")
	version := plain + "+" + digits.Replace(stamps["vcs.time"]) + "." + commit[:min(len(commit), 7)]
	if stamps["vcs.modified"] == "true" {
		version += ".dirty"
	}
	return version
}
