"""Whether a write or a move fits. Nothing here changes the ledger."""
