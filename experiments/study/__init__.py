"""The papers' claims, put to the test. docs/study.md has the commands and what they have found."""
