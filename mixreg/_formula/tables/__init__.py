"""The user's tables and arrays as plain columns."""
