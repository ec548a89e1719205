"""Paths of the checkout and of the files that released versions wrote."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STORE_VERSION_1 = ROOT / "tests/app/storage/fixtures/store_version_1.zip"
FORMAT_FIXTURES = ROOT / "tests/engine/formats/fixtures"
