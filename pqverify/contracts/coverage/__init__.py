"""What libraries promise: prediction sets and intervals, selective risk, and shift tests."""
