"""What one file holds, and where: frame times, keyframes, packets, size and colour."""
