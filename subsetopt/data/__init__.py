"""From a user's file or table to a problem, and back to names and units."""
