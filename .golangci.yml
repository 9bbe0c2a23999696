version: "2"
linters:
  default: standard
  disable: [govet] # `make lint` runs go vet itself
  enable: [bodyclose, copyloopvar, errorlint, gocognit, gocritic, misspell, nilerr, nolintlint, revive, testifylint, unconvert, unparam, usestdlibvars]
  settings:
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/triplane-run/triplane]
run:
  allow-parallel-runners: true
  build-tags: [tools]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
