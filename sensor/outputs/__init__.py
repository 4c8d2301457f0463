"""Tells other systems of incidents: as EVE JSON, and through a webhook."""
