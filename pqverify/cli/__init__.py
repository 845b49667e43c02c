"""Argument parsing, and nothing else. Each command imports its function only when it runs."""
