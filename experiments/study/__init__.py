"""The papers' claims, tested on Flickr8k. docs/results.md has the commands and what they have found."""
