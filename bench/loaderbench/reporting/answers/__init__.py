"""What the rows say: who is faster, whether accuracy holds, and where the time goes."""
