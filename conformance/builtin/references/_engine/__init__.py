"""The reference's embedding engine, and its scenarios."""
