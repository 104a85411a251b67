"""The semidefinite bound, which adds up over features. docs/search.md derives it."""
