version: "2"
linters:
  default: standard
  enable: [errorlint, gocritic, misspell, nolintlint, revive, testifylint, unconvert, unparam, usetesting]
  settings:
    testifylint:
      # Goroutines may not call require, so assert is right for their errors.
      disable: [require-error]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/ferry/ferry]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
