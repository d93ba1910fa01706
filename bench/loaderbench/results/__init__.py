"""Records of runs, the tables made from them, and the regression rules."""
