"""`flowcert run`: collects flows, has them certified, tells of incidents, and keeps the store in bounds."""
