/* Stands in for libnvidia-encode.so.1, which PyNvVideoCodec asks only for its version. */

int NvEncodeAPIGetMaxSupportedVersion(unsigned *version) {
    *version = 13 << 4;
    return 0;
}
