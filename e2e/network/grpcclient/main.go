//go:build tools

// Command grpcclient calls the health service at an address, and prints the answers, statuses and trailers.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

func main() {
	conn, err := grpc.NewClient("passthrough:///"+os.Args[1], grpc.WithTransportCredentials(credentials.NewTLS(nil)))
	if err != nil {
		log.Fatal(err)
	}
	client := health.NewHealthClient(conn)
	for _, service := range []string{"", "missing"} {
		var trailer metadata.MD
		answer, err := client.Check(context.Background(), &health.HealthCheckRequest{Service: service}, grpc.Trailer(&trailer))
		fmt.Println(answer.GetStatus(), status.Code(err), trailer.Get("cost"))
	}
	// The server never ends this stream, so its first message must pass by itself.
	stream, err := client.Watch(context.Background(), &health.HealthCheckRequest{})
	if err != nil {
		log.Fatal(err)
	}
	answer, err := stream.Recv()
	fmt.Println(answer.GetStatus(), status.Code(err))
}
