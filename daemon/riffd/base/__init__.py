"""Errors, paths, settings, logs, durable writes, and what differs between platforms."""
