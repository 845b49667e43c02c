"""What does hold: the sizes and limits that a learner really needs, and a claim's best constant."""
