// Package bench measures kiln beside stock OVN. It has only benchmarks, which
// `make bench` runs; docs/performance.md describes them.
package bench
