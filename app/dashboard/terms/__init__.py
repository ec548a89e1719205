"""Term navigation, the term list, the selection and thumbnails."""
