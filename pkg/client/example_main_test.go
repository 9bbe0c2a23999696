package client_test

import (
	"flag"
	"log"
	"testing"
)

var examples = flag.Bool("examples", false, "run the examples, which submit jobs to $TRIPLANE_SERVER")

// The examples need a deployment. TestTheClientsExamples, in e2e/producers, runs them against one.
func TestMain(m *testing.M) {
	flag.Parse()
	if skip := flag.Lookup("test.skip").Value; !*examples {
		pattern := "^Example"
		if skip.String() != "" {
			pattern += "|" + skip.String()
		}
		if err := skip.Set(pattern); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}
