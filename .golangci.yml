version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - intrange
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  exclusions:
    presets:
      - std-error-handling
    rules:
      # The JSON library has this option, and staticcheck does not know it yet.
      - linters: [staticcheck]
        text: "SA5008: invalid appearance of unknown `embed` tag option"
  settings:
    lll:
      line-length: 140
      tab-width: 4
    revive:
      rules:
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,testing.TB"
        - name: error-strings
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: var-naming
    depguard:
      rules:
        # Imports point one way, from agent down, and no role imports another.
        json:
          deny: [{pkg: encoding/json, desc: use github.com/go-json-experiment/json or its package v1}]
        pure:
          files: ["**/agent/node/flows/*.go", "!$test"]
          deny: [{pkg: os$}, {pkg: net$}, {pkg: context}, {pkg: kiln/datapath/host}]
        ovsdb:
          files: ["**/ovsdb/**"]
          list-mode: lax
          allow: [kiln/config/textfile]
          deny: [{pkg: kiln/agent}, {pkg: kiln/raft}, {pkg: kiln/datapath}, {pkg: kiln/cni}, {pkg: kiln/config}]
        raft:
          files: ["**/raft/**"]
          deny: [{pkg: kiln/agent}, {pkg: kiln/datapath}, {pkg: kiln/cni}, {pkg: kiln/config}]
        datapath:
          files: ["**/datapath/**"]
          deny: [{pkg: kiln/agent}, {pkg: kiln/raft}, {pkg: kiln/ovsdb}, {pkg: kiln/cni}, {pkg: kiln/config}]
        leaves:
          files: ["**/cni/*.go", "**/config/*.go", "**/textfile/*.go"]
          list-mode: lax
          allow: [kiln/config/textfile]
          deny: [{pkg: kiln/}]
        engine:
          files: ["**/agent/derive/*.go", "!$test"]
          deny: [{pkg: kiln/}]
        roles:
          files: ["**/agent/db/**", "**/agent/northd/**", "**/agent/controller/**", "**/agent/node/**", "!$test"]
          deny: [{pkg: kiln/agent/db$}, {pkg: kiln/agent/northd$}, {pkg: kiln/agent/controller$}, {pkg: kiln/agent/node$}]

formatters:
  enable:
    - gofmt

issues:
  max-same-issues: 0
