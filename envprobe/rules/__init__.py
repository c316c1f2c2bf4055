"""What rules are written against: their context, language and names, and the engine protocols."""
