"""Running the CPU's decoders in other processes, where they disturb the training loop less.

A decoder releases the GIL, but takes it again for every packet, and each time the loop's thread
has to sleep and be woken. Through a process, a clip takes the GIL only a few times.
"""
