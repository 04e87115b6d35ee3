"""Where items come from: folder layouts, downloads, generated shapes and arrays."""
