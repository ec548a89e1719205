"""The verdict, the checklist and the guided review."""
