"""The claims of this subject. They call the very code that users call."""
