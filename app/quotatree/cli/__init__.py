"""The two commands: `quotatree` and `kubectl-quotatree`."""
