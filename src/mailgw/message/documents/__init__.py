"""Attachments as text and images, parsed in a confined process."""
