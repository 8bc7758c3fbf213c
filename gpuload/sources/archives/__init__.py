"""Tars and zips as folders. Their members are read in place, and nothing is unpacked."""
