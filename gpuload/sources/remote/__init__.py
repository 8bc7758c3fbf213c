"""Files behind URLs.

``objects`` and ``listings`` ask a ``Client``, which ``clients`` chooses by the scheme. Every
request goes through ``failures``, which tries it again and keeps secrets out of its errors.
"""

REQUESTS_IN_FLIGHT = 32
"""So many threads should work on URLs. A request mostly waits, and cores have no bearing on it."""
