/* What the stand-in's libraries share, and what tests read and set. __init__.py mirrors it. */

#include <stddef.h>
#include <stdint.h>

enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_CONTEXT = 201, UNKNOWN = 999 };

struct state {
    _Atomic int64_t decoders_made, decoders_alive, most_decoders_alive, reconfigurations;
    _Atomic int64_t shared_streams, pictures_decoded, pictures_mapped, maps_on_default_stream;
    _Atomic int64_t bytes_held, most_bytes_held;

    /* Tests set these to imitate other cards, and faults. Zero is a healthy card. */
    _Atomic int64_t memory_bytes;   /* An allocation past this many bytes fails. */
    _Atomic int64_t missing_codecs; /* One bit for each cudaVideoCodec that has no engine. */
    _Atomic int64_t has_no_room_for_a_context;
    _Atomic int64_t swaps_chroma;
    _Atomic int64_t sorts_timestamps; /* A picture gets the least one that is still unused. */
};

struct stream {
    _Atomic int decoders; /* How many living ones have used it. */
};

extern struct state stand_in;

int stand_in_has_context(void);
int stand_in_reserve(int64_t bytes); /* A negative number gives them back. */
void stand_in_note_peak(_Atomic int64_t *peak, int64_t value);
