"""Turning a matching into the rows and figures of a report."""
