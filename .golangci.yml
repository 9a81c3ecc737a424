version: "2"
run:
  build-tags: [interop, full, bench]
  allow-parallel-runners: true
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # Printing: commands check their output stream once, at the end.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        # Nothing is lost when closing a socket fails.
        - (net.Conn).Close
        - (net.Listener).Close
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        zookeeper-stays-in-zkmeta:
          files: ["!**/zkmeta/**"]
          deny:
            - pkg: github.com/go-zookeeper/zk
              desc: reach ZooKeeper through zkmeta
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
