"""Results as HTML, Markdown, LaTeX, JSON and terminal text."""
