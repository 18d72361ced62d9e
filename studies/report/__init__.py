"""report.html: one file that opens anywhere, with no network."""
