"""Reading of CSV, TSV and xlsx tables, and parsing and escaping of their cells."""
