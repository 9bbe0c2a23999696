package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"
)

// measure takes h1 or h2, the URL of a small body, that of a large one, and perhaps that of a proxy. It prints
// its figures by their units.
func measure(args []string) (err error) {
	transport := &http.Transport{Protocols: new(http.Protocols), DisableCompression: true}
	transport.Protocols.SetHTTP1(args[0] == "h1")
	transport.Protocols.SetHTTP2(args[0] == "h2")
	if len(args) > 3 {
		transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(args[3]) }
	}
	client, buffer := &http.Client{Transport: transport}, make([]byte, 256<<10)
	fetch := func(address string) (size int, took time.Duration, err error) {
		began := time.Now()
		response, err := client.Get(address)
		if err != nil {
			return 0, 0, err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return 0, 0, fmt.Errorf("%s: %s", address, response.Status)
		}
		n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, buffer)
		return int(n), time.Since(began), err
	}
	median := func(rounds int, before func()) (float64, error) {
		times := make([]time.Duration, rounds)
		for i := range times {
			before()
			if _, times[i], err = fetch(args[1]); err != nil {
				return 0, err
			}
		}
		slices.Sort(times)
		return times[rounds/2].Seconds() * 1e6, nil
	}

	figures := map[string]float64{}
	if figures["µs/request"], err = median(200, func() {}); err != nil {
		return err
	}
	if figures["µs/connection"], err = median(30, transport.CloseIdleConnections); err != nil {
		return err
	}
	size, took, err := fetch(args[2])
	if err != nil {
		return err
	}
	figures["MB/s"] = float64(size) / 1e6 / took.Seconds()
	return json.NewEncoder(os.Stdout).Encode(figures)
}
