package flows

import (
	"kiln/agent/chassis"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb/sb"
)

// The releases of ovn-northd whose flows the node is known to run. They sort as text.
const oldestRelease, newestRelease = "25.03", "26.03"

func (n *Rules) declareNorthdRelease() {
	derive.Each(n.Global, "supported northd", func(r *derive.Run, _ rows.Only, global sb.SBGlobal) {
		version := global.Options().Get("northd_internal_version")
		if len(version) < len(oldestRelease) || global.Options().Get(chassis.NorthdKey) != "" {
			return
		}
		if release := version[:len(oldestRelease)]; release < oldestRelease || release > newestRelease {
			r.ProblemWith("ovn-northd "+release, "it is not supported, so packets may be lost: the node runs the flows of %s to %s",
				oldestRelease, newestRelease)
		}
	})
}
