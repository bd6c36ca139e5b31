"""`kubectl quotatree`. Each command builds a report, and prints it as text, JSON or YAML."""
