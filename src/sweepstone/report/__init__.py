"""Results for people: terminal tables, exports and the HTML report."""
