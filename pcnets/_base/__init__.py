"""What every package needs: errors, limits, progress, settings, storage and the allocator."""
