"""Text encodings of model files."""

import json

import pytest

from ebm_engine.errors import InputError
from ebm_engine.formats.documents.reader import parse_document

FEATURE_NAME = "Größe 身長"
FEATURE = {"name": FEATURE_NAME, "type": "continuous", "binEdge": [0, 1, 2], "additive": [1, 2]}
TEXT = json.dumps({"intercept": 0, "features": [FEATURE]}, ensure_ascii=False)


@pytest.mark.parametrize("byte_order_mark", ["", "\ufeff"], ids=["plain", "marked"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_parse_document_reads_unicode_encodings(encoding, byte_order_mark):
    model = parse_document((byte_order_mark + TEXT).encode(encoding)).model
    assert model.features[0].name == FEATURE_NAME


def test_parse_document_reports_truncation_inside_character():
    data = TEXT.encode()
    with pytest.raises(InputError, match="cut short"):
        parse_document(data[: data.index("身".encode()) + 1])
