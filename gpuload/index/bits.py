"""Reading a header's fields, which need not begin or end with a byte."""


class Bits:
    """Reading past the end raises ``EOFError``."""

    def __init__(self, data: bytes | memoryview) -> None:
        self._bits, self._left = int.from_bytes(data), 8 * len(data)

    def take(self, count: int) -> int:
        self._left -= count
        if self._left < 0:
            raise EOFError
        return self._bits >> self._left & (1 << count) - 1

    def unsigned(self) -> int:
        """Read an exponential Golomb code."""
        zeros = self._left - (self._bits & (1 << self._left) - 1).bit_length()
        return self.take(2 * zeros + 1) - 1

    def signed(self) -> int:
        code = self.unsigned()
        return (code + 1) // 2 if code % 2 else -(code // 2)
