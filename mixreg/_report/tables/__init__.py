"""Tables in text, LaTeX, HTML and CSV."""
