// Kiln is a software-defined network in one binary. It is a CNI plugin when
// CNI_COMMAND is set, a kubectl plugin under the name kubectl-ko, and otherwise the command kiln.
package main

import (
	"os"
	"path/filepath"

	"kiln/agent/cli"
	"kiln/cni"
)

func main() {
	isPlugin := os.Getenv("CNI_COMMAND") != ""
	if isPlugin && filepath.Base(os.Args[0]) == cni.Loopback {
		os.Exit(cni.LoopbackMain())
	}
	if isPlugin {
		os.Exit(cni.Main())
	}
	os.Exit(cli.Main(os.Args, os.Stdout, os.Stderr))
}
