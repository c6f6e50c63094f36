// Viewgen writes views.go, the typed views of the tables in a schema
// declaration. It is run by go generate, in the declaration's directory:
//
//	//go:generate go run kiln/ovsdb/declare/viewgen nb.schema
package main

import (
	"errors"
	"fmt"
	"os"
)

const output = "views.go"

func main() {
	if err := run(os.Getenv("GOPACKAGE"), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "viewgen:", err)
		os.Exit(1)
	}
}

func run(pkg string, args []string) error {
	if pkg == "" || len(args) != 1 {
		return errors.New("usage: //go:generate go run kiln/ovsdb/declare/viewgen FILE.schema")
	}
	code, err := generate(pkg, args[0])
	if err != nil {
		return fmt.Errorf("%s: %w", args[0], err)
	}
	return os.WriteFile(output, code, 0o644)
}
