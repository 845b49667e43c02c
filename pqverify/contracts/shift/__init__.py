"""The contracts of learning a concept under a shift: TDS, PQ, RPU and PAC."""
