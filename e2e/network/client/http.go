package main

import (
	"bufio"
	"cmp"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"

	"golang.org/x/net/websocket"
)

// get prints, for each URL, the status and then the gateway's reason or the server's body.
func get(args []string) error {
	flags := flag.NewFlagSet("get", flag.ExitOnError)
	method, header := flags.String("X", http.MethodGet, "the method; POST sends standard input"), http.Header{}
	flags.Func("H", "a header", func(line string) error {
		name, value, _ := strings.Cut(line, ": ")
		header.Add(name, value)
		return nil
	})
	_ = flags.Parse(args) // it exits on an error
	for _, url := range flags.Args() {
		var body io.Reader = http.NoBody
		if *method == http.MethodPost {
			body = bufio.NewReader(os.Stdin)
		}
		request, err := http.NewRequest(*method, url, body)
		if err != nil {
			return err
		}
		request.Header = header
		if err := show(request); err != nil {
			return err
		}
	}
	return nil
}

func show(request *http.Request) error {
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	fmt.Println(response.StatusCode, cmp.Or(response.Header.Get("Triplane-Denied"), strings.TrimSpace(string(body))))
	return err
}

// upload puts so many bytes at a URL, without saying beforehand how many.
func upload(args []string) error {
	size, err := strconv.ParseInt(args[1], 10, 64)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(http.MethodPut, args[0], io.LimitReader(rand.NewChaCha8([32]byte{}), size))
	if err != nil {
		return err
	}
	return show(request)
}

// events answers each event of the stream at the first URL with a request for the second.
func events(args []string) error {
	response, err := http.Get(args[0])
	if err != nil {
		return err
	}
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
			fmt.Print(data, " ")
			if err := get(args[1:]); err != nil {
				return err
			}
		}
	}
	return lines.Err()
}

// converse sends each message on a WebSocket, and prints the answer to it.
func converse(args []string) error {
	conn, err := websocket.Dial(args[0], "", "https://client.test")
	if err != nil {
		return err
	}
	for _, message := range args[1:] {
		if err := websocket.Message.Send(conn, message); err != nil {
			return err
		}
		if err := websocket.Message.Receive(conn, &message); err != nil {
			return err
		}
		fmt.Println(message)
	}
	return conn.Close()
}
