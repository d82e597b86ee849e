"""A prediction log in files: its rows, with late labels joined on and a filter applied."""
