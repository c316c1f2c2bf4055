"""What differs between two hosts."""
