"""Names and paths become data sets here."""
