# From the repository's root: docker build -f docker/Dockerfile -t gpuload .
ARG BASE=nvidia/cuda:13.0.1-base-ubuntu24.04
FROM ${BASE}

# FFmpeg is for torchcodec alone. Versions are left open, as they differ with the base.
# hadolint ignore=DL3008
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates ffmpeg python3 python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv \
    && useradd --create-home --uid 10001 gpuload

# Without "video", the container gets no libnvcuvid or libnvidia-encode, and so no GPU decoder.
ENV PATH=/opt/venv/bin:$PATH \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility,video \
    PYTHONUNBUFFERED=1

# The dependencies are installed around an empty package, so a change of source keeps this layer.
WORKDIR /app
COPY LICENSE pyproject.toml ./
RUN mkdir gpuload \
    && touch README.md gpuload/__init__.py \
    && pip install --no-cache-dir torch==2.14.1 torchcodec==1.0.0 --editable ".[bench,cuda13,nvdec,test]"

# .dockerignore lists what this takes. The tests read the manual, and every file that it links to.
COPY . .
# The image's user cannot write bytecode here, and every decoding process would compile it anew.
RUN python -m compileall -q gpuload

# /scratch is for generated videos and reports. It is open to all, so that `--user` works too.
RUN mkdir /videos && install -d -m 1777 /scratch
ENV GPULOAD_BENCH_DATA=/scratch/data \
    GPULOAD_BENCH_VIDEOS=/videos \
    GPULOAD_INDEX_DIR=/scratch/indexes
WORKDIR /scratch
USER 10001
CMD ["python", "/app/benchmarks/throughput.py"]
