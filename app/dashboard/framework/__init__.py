"""View state, request context, registries, command dispatch and rendering."""
