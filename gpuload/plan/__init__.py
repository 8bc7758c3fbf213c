"""Which frames and pixels go in which batch. It is pure arithmetic, and all randomness is here."""
