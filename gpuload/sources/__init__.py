"""The only way to a video's storage: its size and version, its bytes, and its folder's listing."""
