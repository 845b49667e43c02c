"""Claims, verdicts, sequential tests, the Hypothesis driver, seeds and workers."""
