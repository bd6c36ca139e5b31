"""The only code that talks to Kubernetes: requests, watches, the Lease, and kubectl."""
