"""The analyst's console: server-rendered pages and a JSON API over the queries of the command line."""
