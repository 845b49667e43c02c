"""The same contracts on a table, where a shift is a slice of the rows."""
