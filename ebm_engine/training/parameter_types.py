"""Type aliases for the trainer's parameters."""

from collections.abc import Iterable, Mapping, Sequence

#: A binning method, a list of cut points, a list of ordered categories, or None to infer the type.
type FeatureType = str | Sequence[float] | Sequence[str] | None
type FeatureTypes = Sequence[FeatureType] | Mapping[str, FeatureType]
#: Terms, each a feature or a tuple of features, by index or name.
type TermList = Iterable[int | str | Sequence[int | str]]
