"""Objects, which a network sees whole: with a class, with parts, or with numbers to regress."""
