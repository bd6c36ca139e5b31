"""`raise`: adds to an HRQ's limits for a while, or ends its raises."""
