//go:build linux

// Serve runs the stand-in for Vercel until it is interrupted. It prints the variables that lead a client to it.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/triplane-run/triplane/e2e/vercel/standin"
)

func main() {
	var options standin.Options
	var faults []standin.Fault
	flag.IntVar(&options.Port, "port", 0, "the `port` on 127.0.0.1 (default: a free one)")
	flag.Func("plan", "the team's `plan`: hobby, pro or enterprise (default pro)", func(name string) error {
		for _, plan := range []standin.Plan{standin.Hobby, standin.Pro, standin.Enterprise} {
			if plan.Name == name {
				options.Plan = plan
				return nil
			}
		}
		return fmt.Errorf("there is no plan %s", name)
	})
	flag.Func("fault", "a fault as `JSON`, such as {\"kind\":\"cut-stream\",\"op\":\"logs\",\"every\":3}; may be repeated", func(text string) error {
		var fault standin.Fault
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&fault); err != nil {
			return err
		}
		if !slices.Contains(standin.Kinds, fault.Kind) {
			return fmt.Errorf("its kind must be one of %v", standin.Kinds)
		}
		faults = append(faults, fault)
		return nil
	})
	flag.Parse()
	if err := serve(options, faults); err != nil {
		log.Fatal(err)
	}
}

func serve(options standin.Options, faults []standin.Fault) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	s, err := standin.New(options)
	if err != nil {
		return err
	}
	for _, fault := range faults {
		s.Inject(fault)
	}
	fmt.Printf("base URL: %s\nVERCEL_TOKEN=%s VERCEL_TEAM_ID=%s VERCEL_PROJECT_ID=%s\n", s.URL, standin.Token, standin.Team, standin.Project)
	<-ctx.Done()
	for _, left := range s.Remains() {
		fmt.Println("left:", left)
	}
	return s.Close()
}
