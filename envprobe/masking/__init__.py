"""What may be shown of a value or of quoted text. A value is masked unless it is known to be harmless."""
