// Manpages writes a page for each command of kiln into a directory.
package main

import (
	"log"
	"os"

	"github.com/spf13/cobra/doc"

	"kiln/agent/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manpages DIR")
	}
	root := cli.Root("kiln")
	root.DisableAutoGenTag = true
	if err := doc.GenManTree(root, &doc.GenManHeader{Source: "kiln", Manual: "kiln manual"}, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
