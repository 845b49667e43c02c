"""The probability that both papers lean on."""
