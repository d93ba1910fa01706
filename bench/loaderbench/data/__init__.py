"""Names and paths become datasets here."""
