"""`make bench`: what quotatree costs, on a real API server. docs/performance.md has the method."""
