"""Terminal tables, table files, plots and the HTML page."""
