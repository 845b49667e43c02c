"""Learning halfspaces with queries: arXiv:2605.07005, section 4."""
