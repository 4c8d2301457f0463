"""What Suricata and Zeek saw, joined to the flows."""
