"""What learners promise: a module or folder for each family of contracts."""
