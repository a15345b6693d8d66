version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  exclusions:
    generated: strict
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [lifeboat.dev/lifeboat]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
