"""What the rows say: who is faster, whether accuracy holds, where the time goes, and when preparing pays."""
