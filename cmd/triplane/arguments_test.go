package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// An argument of `sandbox cp` loses nothing, and one that starts as a local path does is never taken for a sandbox.
func FuzzPlace(f *testing.F) {
	for _, seed := range []string{"box:src/a:b", "box:", "./a:b", ":a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		require.Equal(t, place{path: "./" + text}, parsePlace("./"+text))
		if at := parsePlace(text); at.sandbox == "" {
			require.Equal(t, text, at.path)
		} else {
			require.Contains(t, []string{text, text + "."}, at.sandbox+":"+at.path)
		}
	})
}

func FuzzDriveFlag(f *testing.F) {
	for _, seed := range []string{"npm:/tmp/home/.npm:write", "npm:/a", "npm"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		drives, err := parseDrives([]string{text})
		require.Equal(t, strings.Contains(text, ":"), err == nil)
		for _, d := range drives {
			require.Contains(t, []string{text, text + ":"}, d.Name+":"+d.Path+":"+string(d.Mode))
		}
	})
}
