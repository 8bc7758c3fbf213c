/* The parser of the stand-in libnvcuvid.so.1. FFmpeg decodes here, and decoder.c holds the result.

   Like the real one, it takes only start codes and parameter sets in the stream, shows pictures
   late, and reports no damage: a bad picture is left out or patched up. */

#include <stdlib.h>
#include <string.h>

#include "layouts.h"
#include "state.h"

enum { LEAST_SURFACES = 9, MOST_WAITING = 64 };

static const char *const SOFTWARE_DECODERS[] = {
    [MPEG2] = "mpeg2video", [MPEG4] = "mpeg4", [H264] = "h264",
    [HEVC] = "hevc",        [VP9] = "vp9",     [AV1] = "libdav1d",
};

struct parser {
    struct parser_options options;
    void *software; /* It is made anew for each stream, and so forgets the parameter sets. */
    struct av_frame *frame;
    struct video_format format;
    int surfaces, next_surface;
    struct display waiting[MOST_WAITING];
    unsigned waiting_count;
    int64_t unused_timestamps[MOST_WAITING];
    unsigned unused_count;
};

int cuvidCreateVideoParser(struct parser **made, const struct parser_options *options) {
    *made = calloc(1, sizeof **made);
    (*made)->options = *options;
    (*made)->frame = av_frame_alloc();
    return SUCCESS;
}

int cuvidDestroyVideoParser(struct parser *parser) {
    avcodec_free_context(&parser->software);
    av_frame_free(&parser->frame);
    free(parser);
    return SUCCESS;
}

static void *open_software(int codec) {
    void *decoder = avcodec_find_decoder_by_name(SOFTWARE_DECODERS[codec]);
    void *context = avcodec_alloc_context3(decoder);
    av_opt_set(context, "threads", "1", 0);
    av_opt_set(context, "apply_cropping", "0", 0); /* The hardware decodes the coded size. */
    if (codec == H264) av_opt_set(context, "strict", "strict", 0); /* It never guesses a delay. */
    avcodec_open2(context, decoder, NULL);
    return context;
}

static struct video_format format_of(const struct parser *parser) {
    const struct av_frame *frame = parser->frame;
    const char *pixels = av_get_pix_fmt_name(frame->format);
    int codec = parser->options.codec, block = codec == MPEG2 || codec == MPEG4 ? 16 : 2;
    struct video_format format = {
        .codec = codec,
        .frame_rate = {25, 1},
        .progressive = 1,
        .least_surfaces = LEAST_SURFACES,
        .coded_width = (frame->width + block - 1) / block * block,
        .coded_height = (frame->height + block - 1) / block * block,
        .chroma = strstr(pixels, "420") ? CHROMA_420 : CHROMA_OTHER,
    };
    format.luma_bits_over_8 = format.chroma_bits_over_8 = strstr(pixels, "p10") ? 2 : 0;
    av_opt_get_image_size(parser->software, "video_size", 0, &format.right, &format.bottom);
    return format;
}

static int64_t take_least_timestamp(struct parser *parser) {
    int64_t *unused = parser->unused_timestamps, *least = unused;
    for (unsigned n = 1; n < parser->unused_count; n++)
        if (unused[n] < *least) least = &unused[n];
    int64_t taken = *least;
    *least = unused[--parser->unused_count];
    return taken;
}

static int show_all_but(struct parser *parser, unsigned kept) {
    while (parser->waiting_count > kept) {
        struct display due = parser->waiting[0];
        memmove(parser->waiting, parser->waiting + 1, --parser->waiting_count * sizeof due);
        if (!parser->options.on_display(parser->options.user, &due)) return UNKNOWN;
    }
    return SUCCESS;
}

static int pass_on_frame(struct parser *parser) {
    struct video_format format = format_of(parser);
    if (memcmp(&format, &parser->format, sizeof format)) {
        if (show_all_but(parser, 0)) return UNKNOWN;
        int answer = parser->options.on_sequence(parser->options.user, &format);
        if (!answer) return UNKNOWN;
        if (answer > 1) parser->surfaces = answer;
        parser->format = format;
    }
    int surface = parser->next_surface++ % parser->surfaces;
    struct picture picture = {.surface = surface, .frame = parser->frame};
    if (!parser->options.on_picture(parser->options.user, &picture)) return UNKNOWN;
    int64_t timestamp = parser->unused_count ? take_least_timestamp(parser) : parser->frame->pts;
    parser->waiting[parser->waiting_count++] = (struct display){surface, 1, 0, 0, timestamp};
    /* A real parser is one more picture late, as it finds a picture's end in the next packet. */
    return show_all_but(parser, parser->options.display_delay + 1);
}

static int decode(struct parser *parser, struct av_packet *packet) {
    avcodec_send_packet(parser->software, packet);
    av_packet_free(&packet);
    while (avcodec_receive_frame(parser->software, parser->frame) == 0)
        if (pass_on_frame(parser)) return UNKNOWN;
    return SUCCESS;
}

int cuvidParseVideoData(struct parser *parser, const struct source_packet *source) {
    if (!parser->software) parser->software = open_software(parser->options.codec);
    if (source->size) {
        struct av_packet *packet = av_packet_alloc();
        av_new_packet(packet, source->size);
        memcpy(packet->data, source->data, source->size);
        packet->pts = source->timestamp;
        if (stand_in.sorts_timestamps && parser->unused_count < MOST_WAITING)
            parser->unused_timestamps[parser->unused_count++] = source->timestamp;
        if (decode(parser, packet)) return UNKNOWN;
    }
    if (source->flags & END_OF_STREAM) {
        if (decode(parser, NULL) || show_all_but(parser, 0)) return UNKNOWN;
        avcodec_free_context(&parser->software);
        parser->format = (struct video_format){0};
        parser->unused_count = 0;
    }
    return SUCCESS;
}
