package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
)

// lookup takes udp or tcp, a resolver and names, and prints the IPv4 address of each.
func lookup(args []string) error {
	resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial(args[0], net.JoinHostPort(args[1], "53"))
	}}
	for _, name := range args[2:] {
		addresses, err := resolver.LookupIP(context.Background(), "ip4", name+".")
		if err != nil {
			return err
		}
		fmt.Println(addresses[0])
	}
	return nil
}

// send takes udp or tcp, an address and text. It writes the text, and waits for nothing.
func send(args []string) error {
	conn, err := net.Dial(args[0], args[1])
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(conn, args[2])
	return err
}

// hold opens a stream from a URL, and a connection to an address that greets and is then left idle. On
// SIGUSR1 it writes to that connection and to a new one.
func hold(args []string) error {
	told := make(chan os.Signal, 1)
	signal.Notify(told, syscall.SIGUSR1)
	stream, err := http.Get(args[0])
	if err != nil {
		return err
	}
	defer stream.Body.Close()
	idle, err := net.Dial("tcp", args[1])
	if err != nil {
		return err
	}
	if _, err := bufio.NewReader(idle).ReadString('\n'); err != nil {
		return err
	}
	fmt.Println("holding", stream.StatusCode)
	<-told
	_, err = fmt.Fprintln(idle, "late")
	return errors.Join(err, send([]string{"tcp", idle.RemoteAddr().String(), "late\n"}))
}
