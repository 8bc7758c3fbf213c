/* The first fields of the structures that the stand-in shares with FFmpeg and with its caller. */

#include <stdint.h>

/* FFmpeg. PyAV's wheel has its libraries, but not their headers. */

struct av_packet {
    void *buffer;
    int64_t pts, dts;
    uint8_t *data;
    int size;
};

struct av_frame {
    uint8_t *planes[8];
    int pitches[8];
    void *more_planes;
    int width, height, audio_samples, format, picture_type, aspect[2];
    int64_t pts;
};

void *avcodec_find_decoder_by_name(const char *name);
void *avcodec_alloc_context3(void *codec);
int avcodec_open2(void *context, void *codec, void *options);
void avcodec_free_context(void **context);
int avcodec_send_packet(void *context, struct av_packet *packet);
int avcodec_receive_frame(void *context, struct av_frame *frame);
struct av_packet *av_packet_alloc(void);
int av_new_packet(struct av_packet *packet, int size);
void av_packet_free(struct av_packet **packet);
struct av_frame *av_frame_alloc(void);
struct av_frame *av_frame_clone(const struct av_frame *frame);
void av_frame_free(struct av_frame **frame);
int av_opt_set(void *context, const char *name, const char *value, int flags);
int av_opt_get_image_size(void *context, const char *name, int flags, int *width, int *height);
const char *av_get_pix_fmt_name(int format);

/* NVDEC. */

enum { MPEG2 = 1, MPEG4 = 2, H264 = 4, HEVC = 8, VP9 = 10, AV1 = 11 };
enum { CHROMA_420 = 1, CHROMA_OTHER = 3 };
enum { END_OF_STREAM = 1 };

struct video_format {
    int codec;
    unsigned frame_rate[2];
    uint8_t progressive, luma_bits_over_8, chroma_bits_over_8, least_surfaces;
    unsigned coded_width, coded_height;
    int left, top, right, bottom;
    int chroma;
    unsigned bit_rate, aspect[2], signal, header_bytes;
};

struct picture {
    int width_in_blocks, height_in_blocks, surface, is_field, is_bottom, is_second_field;
    unsigned bytes;
    const struct av_frame *frame; /* A real parser points to the bitstream here. */
    unsigned rest[1100];
};

struct display {
    int surface, progressive, top_field_first, repeated_fields;
    int64_t timestamp;
};

struct parser_options {
    int codec;
    unsigned surfaces, clock_rate, error_threshold, display_delay, reserved[5];
    void *user;
    int (*on_sequence)(void *user, struct video_format *);
    int (*on_picture)(void *user, struct picture *);
    int (*on_display)(void *user, struct display *);
};

struct source_packet {
    unsigned long flags, size;
    const uint8_t *data;
    int64_t timestamp;
};

struct capabilities {
    int codec, chroma;
    unsigned bits_over_8, reserved[3];
    uint8_t is_supported, engines;
    uint16_t output_formats;
    unsigned most_width, most_height, most_blocks;
    uint16_t least_width, least_height;
};

struct decoder_options {
    unsigned long width, height, surfaces;
    int codec, chroma;
    unsigned long flags, bits_over_8, intra_only, most_width, most_height, reserved;
    short shown[4];
    int output_format, deinterlacing;
    unsigned long target_width, target_height, output_surfaces;
};

struct map_options {
    uint32_t before_the_stream[14];
    struct stream *stream;
};
