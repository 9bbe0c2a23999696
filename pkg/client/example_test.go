package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Run a job, and read what it printed.
func Example() {
	ctx := context.Background()
	c := &client.Client{Server: os.Getenv("TRIPLANE_SERVER"), Token: os.Getenv("TRIPLANE_TOKEN")}

	status, err := c.Submit(ctx, contract.Job{
		Input: map[string]string{"name": "world"},
		Steps: []contract.Step{{Name: "greet", Run: contract.Command{Shell: `echo "hello, $INPUT_NAME"`}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	if status, err = c.Wait(ctx, status.ID); err != nil {
		log.Fatal(err)
	}
	if err := c.Log(ctx, status.ID, client.Log{Step: "greet", Stream: "stdout"}, os.Stdout); err != nil {
		log.Fatal(err)
	}
	fmt.Println(status.State)
	// Output:
	// hello, world
	// succeeded
}

// An idempotency key stands for one job, however often it is submitted.
func ExampleClient_Submit() {
	ctx := context.Background()
	c := &client.Client{Server: os.Getenv("TRIPLANE_SERVER"), Token: os.Getenv("TRIPLANE_TOKEN")}
	job := contract.Job{IdempotencyKey: "order-4312", Steps: []contract.Step{{Run: contract.Command{Shell: "true"}}}}

	first, err := c.Submit(ctx, job)
	if err != nil {
		log.Fatal(err)
	}
	again, err := c.Submit(ctx, job)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the same job:", again.ID == first.ID)

	job.Name = "another"
	_, err = c.Submit(ctx, job)
	if refusal, ok := errors.AsType[*events.Error](err); ok {
		fmt.Println("another job:", refusal.Code)
	}
	// Output:
	// the same job: true
	// another job: conflict
}

// Give a job a file, and take its result as JSON.
func ExampleClient_Upload() {
	ctx := context.Background()
	c := &client.Client{Server: os.Getenv("TRIPLANE_SERVER"), Token: os.Getenv("TRIPLANE_TOKEN")}

	feed, err := c.Upload(ctx, strings.NewReader("kettle\nmug\ntoaster\n"))
	if err != nil {
		log.Fatal(err)
	}
	status, err := c.Submit(ctx, contract.Job{
		Files: map[string]contract.File{"feed.txt": {Blob: feed.Digest}},
		Steps: []contract.Step{{Run: contract.Command{Shell: `wc -l <"$TRIPLANE_FILES/feed.txt" >"$TRIPLANE_OUTPUT"`}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	if status, err = c.Wait(ctx, status.ID); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s products\n", status.Output)
	// Output: 3 products
}

// Follow a job, and answer it when it waits for a signal.
func ExampleClient_Watch() {
	ctx := context.Background()
	c := &client.Client{Server: os.Getenv("TRIPLANE_SERVER"), Token: os.Getenv("TRIPLANE_TOKEN")}

	submitted, err := c.Submit(ctx, contract.Job{Steps: []contract.Step{{WaitFor: "paid"}}})
	if err != nil {
		log.Fatal(err)
	}
	for status, err := range c.Watch(ctx, submitted.ID) {
		switch {
		case err != nil:
			log.Fatal(err)
		case status.WaitingFor == events.ForSignal:
			fmt.Println(status.State)
			if _, err := c.Signal(ctx, status.ID, events.Signal{Name: "paid", Payload: []byte(`{"cents": 2490}`)}); err != nil {
				log.Fatal(err)
			}
		case status.State.Final():
			fmt.Println(status.State)
		}
	}
	// Output:
	// waiting
	// succeeded
}

// A reviewer approves the very evidence that they saw, with a token of their own.
func ExampleClient_Approve() {
	ctx := context.Background()
	producer := &client.Client{Server: os.Getenv("TRIPLANE_SERVER"), Token: os.Getenv("TRIPLANE_TOKEN")}
	reviewer := &client.Client{Server: os.Getenv("TRIPLANE_SERVER"), Token: os.Getenv("REVIEWER_TOKEN")}

	status, err := producer.Submit(ctx, contract.Job{Steps: []contract.Step{{Approval: "may the prices go up?"}}})
	if err != nil {
		log.Fatal(err)
	}
	if status, err = reviewer.Wait(ctx, status.ID); err != nil {
		log.Fatal(err)
	}
	fmt.Println(status.Wait.Why)
	if _, err := reviewer.Approve(ctx, status.ID, events.Review{Digest: status.EvidenceDigest, Turn: status.Wait.Turn}); err != nil {
		log.Fatal(err)
	}
	if status, err = producer.Wait(ctx, status.ID); err != nil {
		log.Fatal(err)
	}
	fmt.Println(status.State)
	// Output:
	// may the prices go up?
	// succeeded
}

// Be told when a job ends. The operator has given the tenant a webhook with this address and this secret.
func ExampleVerifyWebhook() {
	listener, err := net.Listen("tcp", os.Getenv("WEBHOOK_ADDRESS"))
	if err != nil {
		log.Fatal(err)
	}
	received := make(chan events.Webhook)
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		event, err := client.VerifyWebhook(r, os.Getenv("WEBHOOK_SECRET"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnauthorized)
			return
		}
		// Answer only once the event is in safe hands. Without an answer it comes again.
		select {
		case received <- event:
		case <-r.Context().Done():
		}
	})}
	go func() { _ = server.Serve(listener) }()

	c := &client.Client{Server: os.Getenv("TRIPLANE_SERVER"), Token: os.Getenv("TRIPLANE_TOKEN")}
	status, err := c.Submit(context.Background(), contract.Job{Steps: []contract.Step{{Run: contract.Command{Shell: "exit 3"}}}})
	if err != nil {
		log.Fatal(err)
	}
	for event := range received {
		if event.Data.ID == status.ID {
			fmt.Println(event.Type, event.Data.State, event.Data.Reason)
			break
		}
	}
	server.Close()
	// Output: job.ended failed step_failed
}

// Work in a sandbox command by command, and then take the diff.
func ExampleClient_Exec() {
	ctx := context.Background()
	c := &client.Client{Server: os.Getenv("TRIPLANE_SERVER"), Token: os.Getenv("TRIPLANE_TOKEN")}

	job, err := c.OpenSandbox(ctx, contract.Job{Steps: []contract.Step{{Open: true}}})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := c.WriteFile(ctx, job.ID, "shout", []byte("#!/bin/sh\ntr a-z A-Z\nexit 3\n"), 0o755); err != nil {
		log.Fatal(err)
	}
	shout := events.Exec{Run: contract.Command{Shell: "./shout"}}
	command, err := c.Exec(ctx, job.ID, "", shout, client.Streams{Stdin: strings.NewReader("hello\n"), Stdout: os.Stdout})
	if err != nil {
		log.Fatal(err)
	}
	if failure := command.End.Failure; failure != nil {
		log.Fatal(failure) // such as a timeout
	}
	fmt.Println("exit code", *command.End.ExitCode)

	if _, err := c.Close(ctx, job.ID); err != nil {
		log.Fatal(err)
	}
	if job, err = c.Wait(ctx, job.ID); err != nil {
		log.Fatal(err)
	}
	fmt.Println(job.State, "with", job.Diff.Added, "new lines")
	// Output:
	// HELLO
	// exit code 3
	// succeeded with 3 new lines
}
