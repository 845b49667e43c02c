"""The constructions that tell learning and the kinds of estimation apart."""
