"""The editing tools and their side panel."""
