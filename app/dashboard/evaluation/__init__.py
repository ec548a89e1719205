"""The impact of edits on rows and metrics, the row filter, and the comparison with other model families."""
