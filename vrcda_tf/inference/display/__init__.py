"""One caption with its attention as HTML: shared by notebooks, the report and the server's page."""
