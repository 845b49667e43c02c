"""Users' tables: reading them as people save them, slicing them, and writing predictions."""
