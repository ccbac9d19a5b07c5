"""The explorer: a page in the browser that edits scenarios and shows what they do."""
