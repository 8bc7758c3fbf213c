"""From the rows of a plan to only the packets that their frames need.

``cuts`` divides the rows into units of decoding, and ``requests`` gathers those into few reads.
``packets`` carries a request out, and ``read_ahead`` does that before a decoder asks for it.
On the way, ``entries`` checks where decoding can start, and ``runs`` makes what a decoder takes.
"""
