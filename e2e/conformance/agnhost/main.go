// Command agnhost stands in for Kubernetes' test program of that name, and for cyclonus' worker, as the lab can pull no image.
// It has only the commands and flags that the two suites use, and fails on any other.
package main

import (
	"errors"
	"fmt"
	"os"
	"time"
)

var commands = map[string]func(args []string) error{
	"pause":          pause,
	"serve-hostname": serveHostname,
	"netexec":        netexec,
	"porter":         porter,
	"connect":        connect,
	"worker":         worker,
}

func main() {
	err := run(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 0 {
		return errors.New("a command is missing")
	}
	command, ok := commands[args[0]]
	if !ok {
		return fmt.Errorf("the stand-in has no command %q", args[0])
	}
	return command(args[1:])
}

func pause([]string) error {
	for {
		time.Sleep(time.Hour)
	}
}
