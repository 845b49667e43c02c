"""Finite distributions with exact risks, concept classes, and the strategies that draw them."""
