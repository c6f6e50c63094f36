version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - intrange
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
  settings:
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
        ovsdb:
          files: ["**/ovsdb/**"]
          deny: [{pkg: kiln/agent}, {pkg: kiln/raft}, {pkg: kiln/datapath}, {pkg: kiln/cni}, {pkg: kiln/config}]

formatters:
  enable:
    - gofmt
