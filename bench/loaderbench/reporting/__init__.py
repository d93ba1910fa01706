"""Records turned into answers, tables, the HTML page and the regression check."""
