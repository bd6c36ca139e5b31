"""The workloads that wait for room: the list of them, and how they are woken."""
