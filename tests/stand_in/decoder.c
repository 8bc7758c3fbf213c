/* The decoder of the stand-in libnvcuvid.so.1, which holds pictures and maps them.

   Like the real one, it has a padded pitch and one output buffer that it uses again, and it scales
   a picture of a new size to the size that it was made for. */

#include <stdlib.h>
#include <string.h>

#include "layouts.h"
#include "state.h"

enum { MOST_SURFACES = 32, PITCH_STEP = 256, RUBBISH = 0xA5 };

struct decoder {
    struct decoder_options options;
    struct av_frame *surfaces[MOST_SURFACES];
    int coded_width, coded_height;
    unsigned pitch;
    uint8_t *output;
    struct stream *stream;
    int64_t output_bytes, reserved_bytes;
};

int cuvidGetDecoderCaps(struct capabilities *card) {
    int is_modern = card->codec >= HEVC;
    card->is_supported = card->chroma == CHROMA_420 && (is_modern || !card->bits_over_8) &&
                         !(stand_in.missing_codecs >> card->codec & 1);
    card->engines = 1;
    card->output_formats = card->bits_over_8 ? 3 : 1; /* NV12, and P016 as well. */
    card->most_width = card->most_height = is_modern ? 8192 : 4096;
    card->least_width = 48; /* A real card needs 128 or 144 for the modern codecs. */
    card->least_height = 16;
    card->most_blocks = card->most_width * card->most_height / 256;
    return stand_in_has_context() ? SUCCESS : INVALID_CONTEXT;
}

int cuvidCreateDecoder(struct decoder **made, const struct decoder_options *options) {
    if (!stand_in_has_context()) return INVALID_CONTEXT;
    unsigned row_bytes = options->target_width * (options->bits_over_8 ? 2 : 1);
    unsigned pitch = (row_bytes / PITCH_STEP + 1) * PITCH_STEP;
    int64_t output_bytes = (int64_t)pitch * options->target_height * 3 / 2;
    int64_t reserved_bytes = output_bytes * (options->surfaces + options->output_surfaces);
    if (stand_in_reserve(reserved_bytes)) return OUT_OF_MEMORY;
    *made = malloc(sizeof **made);
    **made = (struct decoder){
        .options = *options,
        .coded_width = options->width,
        .coded_height = options->height,
        .pitch = pitch,
        .output = memset(malloc(output_bytes), RUBBISH, output_bytes),
        .output_bytes = output_bytes,
        .reserved_bytes = reserved_bytes,
    };
    stand_in.decoders_made++;
    stand_in_note_peak(&stand_in.most_decoders_alive, ++stand_in.decoders_alive);
    return SUCCESS;
}

int cuvidDestroyDecoder(struct decoder *decoder) {
    for (int n = 0; n < MOST_SURFACES; n++) av_frame_free(&decoder->surfaces[n]);
    stand_in_reserve(-decoder->reserved_bytes);
    if (decoder->stream) decoder->stream->decoders--;
    stand_in.decoders_alive--;
    free(decoder->output);
    free(decoder);
    return SUCCESS;
}

int cuvidReconfigureDecoder(struct decoder *decoder, const unsigned *width_and_height) {
    decoder->coded_width = width_and_height[0];
    decoder->coded_height = width_and_height[1];
    stand_in.reconfigurations++;
    return SUCCESS;
}

int cuvidDecodePicture(struct decoder *decoder, const struct picture *picture) {
    av_frame_free(&decoder->surfaces[picture->surface]);
    decoder->surfaces[picture->surface] = av_frame_clone(picture->frame);
    stand_in.pictures_decoded++;
    return SUCCESS;
}

/* Writes one of FFmpeg's planes into every `step`th sample of the output, from `first` on. */
static void write_plane(const struct decoder *decoder, const struct av_frame *frame, int plane,
                        uint8_t *rows, int first, int step) {
    int width = decoder->options.target_width / step;
    int height = decoder->options.target_height / step;
    for (int y = 0; y < height; y++) {
        int source_y = y * (decoder->coded_height / step) / height;
        if (source_y >= frame->height / step) break;
        const uint8_t *source = frame->planes[plane] + (size_t)source_y * frame->pitches[plane];
        uint8_t *target = rows + (size_t)y * decoder->pitch;
        for (int x = 0; x < width; x++) {
            int source_x = x * (decoder->coded_width / step) / width;
            if (source_x >= frame->width / step) break;
            if (decoder->options.bits_over_8) /* P016 has its bits at the top of each word. */
                ((uint16_t *)target)[first + x * step] = ((const uint16_t *)source)[source_x] << 6;
            else
                target[first + x * step] = source[source_x];
        }
    }
}

int cuvidMapVideoFrame64(struct decoder *decoder, int surface, uint8_t **address, unsigned *pitch,
                         const struct map_options *options) {
    if (!stand_in_has_context()) return INVALID_CONTEXT;
    const struct av_frame *frame = decoder->surfaces[surface];
    uint8_t *chroma = decoder->output + decoder->pitch * decoder->options.target_height;
    write_plane(decoder, frame, 0, decoder->output, 0, 1);
    write_plane(decoder, frame, 1, chroma, stand_in.swaps_chroma, 2);
    write_plane(decoder, frame, 2, chroma, !stand_in.swaps_chroma, 2);
    *address = decoder->output;
    *pitch = decoder->pitch;
    stand_in.pictures_mapped++;
    stand_in.maps_on_default_stream += !options->stream;
    if (options->stream && !decoder->stream) {
        decoder->stream = options->stream;
        stand_in.shared_streams += decoder->stream->decoders++ > 0;
    }
    return SUCCESS;
}

int cuvidUnmapVideoFrame64(struct decoder *decoder, uint8_t *address) {
    memset(address, RUBBISH, decoder->output_bytes);
    return SUCCESS;
}

int cuvidGetDecodeStatus(struct decoder *decoder, int surface, int *status) {
    enum { DECODED = 2 };
    *status = DECODED;
    return SUCCESS;
}

/* PyNvVideoCodec looks these up, but calls none of them as gpuload uses it. */

#define UNUSED(name) \
    int name(void) { return UNKNOWN; }

UNUSED(cuvidCreateVideoSource)
UNUSED(cuvidCreateVideoSourceW)
UNUSED(cuvidCtxLock)
UNUSED(cuvidCtxLockCreate)
UNUSED(cuvidCtxLockDestroy)
UNUSED(cuvidCtxUnlock)
UNUSED(cuvidDestroyVideoSource)
UNUSED(cuvidGetSourceAudioFormat)
UNUSED(cuvidGetSourceVideoFormat)
UNUSED(cuvidGetVideoSourceState)
UNUSED(cuvidSetVideoSourceState)
