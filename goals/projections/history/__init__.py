"""The audit history as people read it, for the pages, the API and the spreadsheet."""
