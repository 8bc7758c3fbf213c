"""Files behind URLs.

``objects`` and ``listings`` ask a ``Client``, which ``clients`` chooses by the scheme. Every
request goes through ``failures``, which tries it again and keeps secrets out of its errors.
"""

REQUESTS_IN_FLIGHT = 32
"""So many threads should work on URLs. A request mostly waits, and cores have no bearing on it."""


def requests_in_flight(decoding_threads: int) -> int:
    """A thread decodes a small clip in a quarter of the time that a bucket takes to answer."""
    return min(max(REQUESTS_IN_FLIGHT, 4 * decoding_threads), 6 * REQUESTS_IN_FLIGHT)
