"""The SMTP connection."""
