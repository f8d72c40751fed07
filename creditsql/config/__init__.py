"""The project file as frozen, validated settings. No I/O."""
