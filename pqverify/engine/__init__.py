"""Claims and verdicts, exact search and proofs, and the one runner of probabilistic guarantees."""
