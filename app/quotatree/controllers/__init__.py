"""Background work: what we write to the cluster, and the upkeep of the ledger."""
