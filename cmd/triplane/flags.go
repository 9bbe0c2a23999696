package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/pkg/contract"
)

// These are the flags, and the forms of values, that several commands have.

func commentFlag(command *cobra.Command) *string {
	return command.Flags().StringP("comment", "m", "", "why, for the job's log")
}

func inputFlag(command *cobra.Command) *[]string {
	return command.Flags().StringArray("input", nil, "an input as `NAME=VALUE`, in place of the file's")
}

func withPairs(into map[string]string, flag string, pairs []string) (map[string]string, error) {
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return nil, invalid("%s %s: write it as NAME=VALUE", flag, pair)
		}
		if into == nil {
			into = map[string]string{}
		}
		into[name] = value
	}
	return into, nil
}

// setDuration leaves d as it is if the flag was not given.
func setDuration(d *contract.Duration, flag, text string) error {
	if text == "" {
		return nil
	}
	if err := d.Set(text); err != nil {
		return invalid("%s: %v", flag, err)
	}
	return nil
}
