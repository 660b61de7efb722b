"""Usage and cost: the ledger, and reports on it."""
