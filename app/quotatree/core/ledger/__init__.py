"""The ledger: where each namespace belongs, what it holds, and each quota's totals."""
