// Command client is the guest program of the network tests, for what needs no other tool or what none does.
package main

import (
	"fmt"
	"os"
)

var commands = map[string]func(args []string) error{
	"get": get, "upload": upload, "events": events, "websocket": converse,
	"lookup": lookup, "send": send, "hold": hold, "measure": measure,
}

func main() {
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "give a command that main.go lists")
		os.Exit(2)
	}
	if err := commands[os.Args[1]](os.Args[2:]); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}
